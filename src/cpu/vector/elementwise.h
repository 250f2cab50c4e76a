// The instructions of fused loops: one scalar operation, or two, over a tile of elements.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/module.h"

namespace rillet::cpu {

/// Tile functions work on whole blocks of this many elements, so that none has code for a tail.
inline constexpr int64_t kBlock = 32;
inline constexpr int kMaxTileOperands = 4;

struct TileOperand {
  const std::byte* data;
  /// The bytes from one block to the next. A repeated number is one block with a step of 0.
  int64_t step;
};

struct TileOperands {
  const TileOperand* registers;
  const int* indices;
  /// Tiles like the result, soon to be used. A costly function fetches them as it goes, since it
  /// leaves the memory idle. They may be null, and may reach past their buffers.
  std::array<const std::byte*, 2> upcoming;

  const TileOperand& operator[](size_t i) const { return registers[indices[i]]; }
};

/// Computes `count` elements, and may read and write on to the end of the last block.
/// `result` may be the memory of an operand with the same step.
using TileFunction = void (*)(const TileOperands& operands, std::byte* result, int64_t count);

/// Whether it takes several times as long as an addition.
constexpr bool is_costly(ir::ScalarOp op) {
  return (op >= ir::ScalarOp::sqrt && op <= ir::ScalarOp::erfc) || op == ir::ScalarOp::divide ||
         op == ir::ScalarOp::power;
}

/// `operand` is the dtype of the last operand. Null if there is no such function.
TileFunction find_tile_function(ir::ScalarOp op, DType operand, DType result);

/// One function for `outer`, whose operand at `position` is the result of `inner`, or null.
/// It takes the operands of `inner` and then the rest, all of `dtype`, and rounds as the two would.
TileFunction find_combined_function(ir::ScalarOp inner, ir::ScalarOp outer, int position,
                                    DType dtype);

/// The part of `find_tile_function` that is plain C++: integers, conversions, and rare functions.
TileFunction find_plain_function(ir::ScalarOp op, DType operand, DType result);

}  // namespace rillet::cpu
