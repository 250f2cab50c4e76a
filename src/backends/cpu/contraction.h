// Batches of matrix products whose operands lie anywhere in memory. Dots, convolutions and the
// gradients of filters all become this one routine.
#pragma once

#include <string_view>

#include "compiler/view.h"
#include "ir/builder.h"

namespace rillet::cpu {

/// Element (b, line, k) is at the sum of `offset` and the three maps in `base`.
/// The lines are the rows of a left operand and the columns of a right one.
struct Matrices {
  ir::Value base;
  int64_t offset = 0;
  compiler::IndexMap batch;
  compiler::IndexMap lines;
  compiler::IndexMap depth;
};

/// How the products of a batch are laid out in the result.
enum class BatchOrder : uint8_t {
  stacked,       ///< [batch, rows, columns].
  side_by_side,  ///< [rows, batch, columns], as the groups of a convolution are.
};

/// Multiplies matrices of float32, float64, int32 or int64. The result is flat.
ir::Value contract(std::string_view name, Matrices left, Matrices right, BatchOrder order,
                   int threads);

/// A right operand as [batch, panel, depth, `panel_width`]: the order in which the kernel reads it.
ir::Value pack(const Matrices& right);
/// The width of the panels for this many columns.
int64_t panel_width(DType dtype, int64_t columns);

}  // namespace rillet::cpu
