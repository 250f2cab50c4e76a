// The elementwise work that chains leave, in plain C++: integers, complex numbers, conversions and
// rare functions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/module.h"

namespace rillet::cpu {

using TileOperands = std::array<const std::byte*, 3>;
/// `result` may be the memory of an operand whose elements have the same size.
using TileFunction = void (*)(const TileOperands& operands, std::byte* result, int64_t count);

/// `operand` is the dtype of the last operand. Null if there is no such function.
TileFunction find_tile_function(ir::ScalarOp op, DType operand, DType result);

}  // namespace rillet::cpu
