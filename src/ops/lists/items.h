// Sequences of arrays, as lists, tensor arrays and stacks hold them. An item that was never set is
// an undefined array.
#pragma once

#include <span>
#include <vector>

#include "ops/support/common.h"

namespace rillet::ops {

using Items = std::vector<Array>;

/// An elementwise operation on the host, for small or rare work.
Array combine_arrays(ir::ScalarOp op, const Array& a, const Array& b);

/// What all items that are set agree on, added to `known`. Throws if they differ.
Shape shape_of_items(std::span<const Array> items, Shape known);
/// The item, or zeros if it was never set. Then `shape` must be fully known.
Array item_or_zeros(const Array& item, DType dtype, const Shape& shape);

/// Joins items along a new first axis.
Array stack_items(std::span<const Array> items, DType dtype, const Shape& known);
/// The rows of an array, sharing its memory.
Items unstack_items(const Array& rows);
/// Joins items, which must all be set, along their first axis. Also returns their lengths.
std::pair<Array, Array> concat_items(std::span<const Array> items, DType dtype,
                                     const Shape& known_row);
Items split_items(const Array& joined, const Ints& lengths);

/// Makes room for `size` items. Throws for a size that no real model needs.
void resize_items(Items& items, int64_t size);

}  // namespace rillet::ops
