#include "backends/cpu/narrow/rounding.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/narrow/patterns.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/vector/widening.h"

namespace rillet::cpu {
namespace {

constexpr int64_t kStepBytes = kUnitRows * kTileRowBytes;

bool widens_bfloat16(ir::Value x) {
  return x.instruction().is(ir::ScalarOp::convert) && operand_of(x, 0).dtype() == DType::bfloat16;
}

/// Its operand is float32, or bfloat16 already.
class RoundedPack final : public RoutineOf<RoundedPack> {
 public:
  explicit RoundedPack(const Matrices& from)
      : functions_(find_gemm_functions(DType::float32)),
        from_(from),
        layout_{from.lines.size(), from.depth.size()},
        only_moves_(from_.size == 2 && from.cover_base()) {}

  Type type() const { return {DType::bfloat16, {from_.batch.size(), layout_.matrix_bytes() / 2}}; }
  bool only_rearranges() const override { return only_moves_; }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const int64_t grain = divide_up(kTaskWork / 8, kUnitColumns * kStepDepth);
    arguments.pool.run_ranges(steps(), grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t index = begin; index < end; ++index)
        pack(input(arguments, 0), step_at(index), output(arguments));
    });
  }

  void undo(const Array& packed, Array& operand) const override {
    auto* const to = static_cast<std::byte*>(operand.mutable_raw());
    const auto* const from = static_cast<const std::byte*>(packed.raw());
    for (int64_t index = 0; index < steps(); ++index) {
      for_each_element(step_at(index), [&](int64_t given, int64_t place) {
        std::memcpy(to + given, from + place, 2);
      });
    }
  }

 private:
  /// One step of one panel.
  struct Step {
    int64_t batch;
    Range columns;
    Range depth;
    int64_t width;
    int64_t place;
  };

  std::string name() const override {
    return fmt::format("pack bfloat16 {}x{}", layout_.depth, layout_.columns);
  }
  std::string details() const override { return from_.describe(); }

  int64_t panels() const { return divide_up(layout_.columns, kUnitColumns); }
  int64_t panel_steps() const { return divide_up(layout_.depth, kStepDepth); }
  int64_t steps() const { return from_.batch.size() * panels() * panel_steps(); }

  Step step_at(int64_t index) const {
    const int64_t k = index % panel_steps() * kStepDepth;
    const int64_t column = index / panel_steps() % panels() * kUnitColumns;
    const int64_t batch = index / panel_steps() / panels();
    return {batch,
            {column, std::min(layout_.columns, column + kUnitColumns)},
            {k, std::min(layout_.depth, k + kStepDepth)},
            layout_.width_at(column),
            batch * layout_.matrix_bytes() + layout_.offset(column, k)};
  }

  /// Calls `body` with the offsets of each in the operand and in the result.
  template <class Body>
  void for_each_element(const Step& step, const Body& body) const {
    OffsetTable lines;
    list_offsets(from_.lines, step.columns, lines);
    const int64_t matrix = from_.offset + from_.batch.offset_of(step.batch);
    for (int64_t k = 0; k < step.depth.size(); ++k) {
      const int64_t given = matrix + from_.depth.offset_of(step.depth.begin + k);
      const int64_t place = step.place + k % kTileSide * 4 * step.width + k / kTileSide * 2;
      for (int64_t i = 0; i < step.columns.size(); ++i) body(given + lines[i], place + 4 * i);
    }
  }

  void pack(const std::byte* operand, const Step& step, std::byte* result) const {
    if (from_.size == 2) {
      std::memset(result + step.place, 0, 2 * kStepDepth * step.width);
      return for_each_element(step, [=](int64_t given, int64_t place) {
        std::memcpy(result + place, operand + given, 2);
      });
    }
    std::array<float, kStepDepth * kUnitColumns> wide;
    pack_block(functions_, from_, from_.matrix(operand, step.batch), step.columns, step.depth,
               step.width, reinterpret_cast<std::byte*>(wide.data()), 0);
    std::fill(wide.data() + step.depth.size() * step.width, wide.data() + kStepDepth * step.width,
              0.0F);
    round_halves(wide.data(), 1, kTileSide * step.width, result + step.place);
  }

  GemmFunctions functions_;
  Addressing from_;
  RoundedLayout layout_;
  bool only_moves_;
};

}  // namespace

bool holds_bfloat16(ir::Value x) {
  return widens_bfloat16({x.builder(), compiler::view_of(x.builder().module(), x.id()).base});
}

GroupProduct RoundedLayout::product(const std::byte* rounded_rows, int64_t first_row, int64_t rows,
                                    const std::byte* matrix, int64_t column, Range stretch,
                                    float* sums) const {
  const int64_t steps = divide_up(stretch.size(), kStepDepth);
  const int64_t chunk = first_row / kUnitRows;
  const std::byte* const panel = matrix + offset(column, stretch.begin);
  // The first four chunks of rows each fetch a quarter of the next panel.
  const int64_t ahead =
      kUnitColumns * column_bytes() + chunk * steps * kUnitColumns * kStepDepth / 2;
  return {.a = rounded_rows + chunk * steps * kStepBytes,
          .a_row_stride = kTileRowBytes,
          .a_step_stride = kStepBytes,
          .rows = rows,
          .b = panel,
          .vectors = width_at(column) / kTileSide,
          .steps = steps,
          .sums = reinterpret_cast<std::byte*>(sums),
          .ahead = chunk < 4 && column + kUnitColumns < columns ? panel + ahead : panel};
}

ir::Value pack_rounded(Matrices right) {
  // Weights are packed as they are stored, so that no other copy of them need be kept.
  if (widens_bfloat16(right.base) &&
      right.base.instruction().variability != ir::Variability::varying)
    right.base = operand_of(right.base, 0);
  const auto routine = std::make_shared<const RoundedPack>(right);
  return Routine::add(routine, routine->type(), {right.base});
}

void round_rows(const GemmFunctions& functions, const IndexedMatrix& from, int64_t rows,
                int64_t depth, std::byte* to) {
  std::array<float, kUnitRows * kStepDepth> wide;
  for (int64_t row = 0; row < rows; row += kUnitRows) {
    const int64_t count = std::min(kUnitRows, rows - row);
    for (int64_t k = 0; k < depth; k += kStepDepth, to += kStepBytes) {
      // With its axes swapped, a panel of a step's width has the rows one after another.
      functions.pack({.from = {from.data, from.depth + k, from.lines + row},
                      .lines = std::min(kStepDepth, depth - k),
                      .depth = count,
                      .width = kStepDepth,
                      .to = reinterpret_cast<std::byte*>(wide.data()),
                      .panel_stride = 0});
      round_halves(wide.data(), count, kTileSide, to);
    }
  }
}

}  // namespace rillet::cpu
