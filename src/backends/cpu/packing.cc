#include "backends/cpu/packing.h"

#include <cstring>

#include "backends/cpu/routine.h"

namespace rillet::cpu {
namespace {

class Pack final : public RoutineOf<Pack> {
 public:
  explicit Pack(const Matrices& matrices)
      : functions_(find_gemm_functions(matrices.base.dtype())),
        from_(matrices),
        width_(panel_width(matrices.base.dtype(), matrices.lines.size())),
        lines_(Pieces::at_most(4 * width_, matrices.lines.size(), width_)),
        depth_(Pieces::at_most(kLongestTable, matrices.depth.size(), 16)),
        reads_all_(matrices.cover_base()) {}

  bool only_rearranges() const override { return reads_all_; }

  void undo(const Array& panels, Array& operand) const override {
    Ints depth(depth_.size);
    from_.depth.list_offsets(0, depth);
    auto* const base = static_cast<std::byte*>(operand.mutable_raw()) + from_.offset;
    const auto* from = static_cast<const std::byte*>(panels.raw());
    for (int64_t panel = 0; panel < from_.batch.size() * lines_.units(); ++panel) {
      const int64_t first = panel % lines_.units() * width_;
      Ints lines(std::min(width_, lines_.size - first));
      from_.lines.list_offsets(first, lines);
      std::byte* const matrix = base + from_.batch.offset_of(panel / lines_.units());
      for (const int64_t k : depth) {
        for (size_t i = 0; i < lines.size(); ++i)
          std::memcpy(matrix + lines[i] + k, from + i * from_.size, from_.size);
        from += width_ * from_.size;
      }
    }
  }

  Shape shape() const { return {from_.batch.size(), lines_.units(), depth_.size, width_}; }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const int64_t panel_bytes = depth_.size * width_ * from_.size;
    const int64_t blocks = lines_.count * depth_.count;
    const int64_t grain = divide_up(kTaskWork / 8, lines_.longest() * depth_.longest());
    arguments.pool.run_ranges(from_.batch.size() * blocks, grain, [&](auto begin, auto end, int) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t batch = task / blocks;
        const Range lines = lines_[task % blocks / depth_.count];
        const Range depth = depth_[task % depth_.count];
        const int64_t panel = batch * lines_.units() + lines.begin / width_;
        std::byte* to = output(arguments) + panel * panel_bytes + depth.begin * width_ * from_.size;
        pack_block(functions_, from_, from_.matrix(input(arguments, 0), batch), lines, depth,
                   width_, to, panel_bytes);
      }
    });
  }

 private:
  std::string name() const override { return fmt::format("pack {}x{}", depth_.size, lines_.size); }
  std::string details() const override { return fmt::format("{} {}", from_.describe(), width_); }

  GemmFunctions functions_;
  Addressing from_;
  int64_t width_;
  Pieces lines_;
  Pieces depth_;
  bool reads_all_;
};

}  // namespace

void pack_block(const GemmFunctions& functions, const Addressing& from, const std::byte* matrix,
                Range lines, Range depth, int64_t width, std::byte* to, int64_t panel_stride) {
  OffsetTable line_offsets;
  OffsetTable depth_offsets;
  functions.pack({.from = {matrix, list_offsets(from.lines, lines, line_offsets),
                           list_offsets(from.depth, depth, depth_offsets)},
                  .lines = lines.size(),
                  .depth = depth.size(),
                  .width = width,
                  .to = to,
                  .panel_stride = panel_stride});
}

int64_t panel_width(DType dtype, int64_t columns) {
  const GemmFunctions functions = find_gemm_functions(dtype);
  return std::min(functions.panel_width, round_up(columns, functions.lanes));
}

ir::Value pack(const Matrices& right) {
  const auto routine = std::make_shared<const Pack>(right);
  return Routine::add(routine, {right.base.dtype(), routine->shape()}, {right.base});
}

}  // namespace rillet::cpu
