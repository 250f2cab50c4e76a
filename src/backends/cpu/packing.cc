#include "backends/cpu/packing.h"

#include <cstring>

#include "backends/cpu/packed_rows.h"
#include "backends/cpu/picking.h"

namespace rillet::cpu {
namespace {

class Pack final : public RoutineOf<Pack, PanelPacker> {
 public:
  explicit Pack(const Matrices& matrices)
      : functions_(find_gemm_functions(matrices.base.dtype())),
        from_(matrices),
        width_(panel_width(matrices.base.dtype(), matrices.lines.size())),
        lines_(Pieces::at_most(4 * width_, matrices.lines.size(), width_)),
        depth_(Pieces::at_most(kLongestTable, matrices.depth.size(), 16)),
        reads_all_(matrices.cover_base()),
        row_bytes_(row_length(matrices) * from_.size) {}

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

  Table table() const override { return {lines_.size, row_bytes_, width_}; }
  void unpack_row(const std::byte* packed, int64_t row, std::byte* to) const override {
    const std::byte* from =
        packed + (row / width_ * depth_.size * width_ + row % width_) * from_.size;
    for (int64_t at = 0; at < row_bytes_; at += from_.size)
      copy_row(to + at, from + at * width_, from_.size);
  }

  Shape shape() const { return {from_.batch.size(), lines_.units(), depth_.size, width_}; }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    const int64_t blocks = lines_.count * depth_.count;
    const int64_t grain = divide_up(kTaskWork / 8, lines_.longest() * depth_.longest());
    arguments.pool.run_ranges(from_.batch.size() * blocks, grain, [&](auto begin, auto end, int) {
      for (int64_t task = begin; task < end; ++task) {
        pack_part(input(arguments, 0), output(arguments), task / blocks,
                  lines_[task % blocks / depth_.count], depth_[task % depth_.count]);
      }
    });
  }

 private:
  void pack_panel(const std::byte* operand, std::byte* packed, int64_t panel) const override {
    const Range lines = {panel * width_, std::min((panel + 1) * width_, lines_.size)};
    for (int64_t piece = 0; piece < depth_.count; ++piece)
      pack_part(operand, packed, 0, lines, depth_[piece]);
  }

  void pack_part(const std::byte* operand, std::byte* packed, int64_t batch, Range lines,
                 Range depth) const {
    const int64_t panel_bytes = depth_.size * width_ * from_.size;
    const int64_t panel = batch * lines_.units() + lines.begin / width_;
    std::byte* to = packed + panel * panel_bytes + depth.begin * width_ * from_.size;
    pack_block(functions_, from_, from_.matrix(operand, batch), lines, depth, width_, to,
               panel_bytes);
  }

  std::string name() const override { return fmt::format("pack {}x{}", depth_.size, lines_.size); }
  std::string details() const override { return fmt::format("{} {}", from_.describe(), width_); }

  GemmFunctions functions_;
  Addressing from_;
  int64_t width_;
  Pieces lines_;
  Pieces depth_;
  bool reads_all_;
  int64_t row_bytes_;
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
