// Batches of matrix products whose operands lie anywhere in memory. Dots, convolutions and the
// gradients of filters all become this one routine.
#pragma once

#include <string_view>

#include "backends/cpu/matrices.h"
#include "backends/cpu/narrow/narrow_weights.h"
#include "backends/cpu/vector/matrix_units.h"

namespace rillet::cpu {

/// How the products of a batch are laid out in the result.
enum class BatchOrder : uint8_t {
  stacked,       ///< [batch, rows, columns].
  side_by_side,  ///< [rows, batch, columns], as the groups of a convolution are.
};

/// Multiplies matrices of float32, float64, int32 or int64. The result is flat. With a `unit`, the
/// operands are rounded to bfloat16 for it.
ir::Value contract(std::string_view name, Matrices left, Matrices right, BatchOrder order,
                   int threads, const MatrixUnit* unit = nullptr);
/// The same for one matrix on the right, of this many columns, whose weights are narrow.
ir::Value contract(Matrices left, const NarrowWeights& right, int64_t columns, int threads);

}  // namespace rillet::cpu
