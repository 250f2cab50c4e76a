// Evenly spaced elements along each axis, from a start that may only be known in the run.
#pragma once

#include <vector>

#include "ir/builder.h"

namespace rillet::ops {

struct BlockAxis {
  int64_t start = 0;
  int64_t size = 0;
  int64_t stride = 1;
  /// If it is defined, this int64 scalar takes the place of `start`.
  ir::Value moving_start = {};
};
using Block = std::vector<BlockAxis>;

/// The block's elements in `x`, with one axis for each of the block's.
ir::Value read_block(ir::Value x, const Block& block);
/// The same on the host, for a block that does not move.
Array read_block(const Array& x, const Block& block);
/// `x` with the block's elements replaced by those of `update`, whatever its shape.
ir::Value write_block(ir::Value x, const Block& block, ir::Value update);
/// The same, starting from zeros of the given shape.
ir::Value embed_block(const Shape& shape, const Block& block, ir::Value update);

}  // namespace rillet::ops
