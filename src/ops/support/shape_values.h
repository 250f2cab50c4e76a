// Shape rules follow small integer vectors through the graph, so that the shape of
// reshape(x, [shape(x)[0], 10]) is known in part.
#pragma once

#include <optional>

#include "ops/support/common.h"

namespace rillet::ops {

/// Longer vectors are not followed.
inline constexpr int64_t kLongestShape = 256;

/// What is known anyway of the elements of an input that could be a shape or a dimension.
/// Nothing for any other input.
std::optional<PartialInts> carried_ints(const Inference& op, int input);
/// Records the elements of an output whose shape has been set, if it is a scalar or a vector.
void carry_ints(Inference& op, int output, const std::optional<PartialInts>& elements);

/// The dimensions as elements. The rank must be known.
PartialInts to_partial_ints(const Shape& shape);

/// An input that holds one axis, made non-negative, if both it and `rank` are known.
std::optional<int> axis_input(const Inference& op, int input, int rank);

/// `shape` with `size` as a new axis, or without an axis.
Shape insert_dim(const Shape& shape, int axis, int64_t size);
Shape remove_dim(const Shape& shape, int axis);

}  // namespace rillet::ops
