// Copies the operands of a contraction into the order in which its kernel reads them.
#pragma once

#include <array>

#include "backends/cpu/matrices.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/gemm.h"

namespace rillet::cpu {

/// Multiply-adds that take a few times as long as handing a task to another thread.
inline constexpr int64_t kTaskWork = 100'000;

/// The length of the tables of offsets, which are on the stack.
inline constexpr int64_t kLongestTable = 512;
using OffsetTable = std::array<int64_t, kLongestTable>;

inline const int64_t* list_offsets(const compiler::IndexMap& map, Range range, OffsetTable& table) {
  map.list_offsets(range.begin, std::span(table).first(range.size()));
  return table.data();
}

/// `Matrices` in bytes.
struct Addressing {
  explicit Addressing(const Matrices& matrices)
      : size(element_bytes(matrices.base.dtype())),
        offset(matrices.offset * size),
        batch(matrices.batch.scaled(size)),
        lines(matrices.lines.scaled(size)),
        depth(matrices.depth.scaled(size)) {}

  const std::byte* matrix(const std::byte* base, int64_t index) const {
    return base + offset + batch.offset_of(index);
  }
  std::string describe() const {
    return fmt::format("{}+{}{}{}", offset, to_string(batch), to_string(lines), to_string(depth));
  }

  int64_t size;
  int64_t offset;
  compiler::IndexMap batch;
  compiler::IndexMap lines;
  compiler::IndexMap depth;
};

/// Packs a block of one matrix into panels that are `panel_stride` bytes apart.
void pack_block(const GemmFunctions& functions, const Addressing& from, const std::byte* matrix,
                Range lines, Range depth, int64_t width, std::byte* to, int64_t panel_stride);

/// A right operand as [batch, panel, depth, `panel_width`].
ir::Value pack(const Matrices& right);
/// The width of the panels for this many columns.
int64_t panel_width(DType dtype, int64_t columns);

}  // namespace rillet::cpu
