// The slice that the inputs begin, end and strides describe, together with five mask attributes.
// `begin` below is the number of the first of those inputs, and the other two follow it.
//
// An index that drops its axis, as in x[i], decides no shape. It stays an operand, so that a loop
// over i needs only one plan.
#pragma once

#include "ops/array/strided_block.h"
#include "ops/support/common.h"

namespace rillet::ops {

/// The masks with their defaults.
Attrs strided_slice_attrs();
/// The masks of an op that is being differentiated.
Attrs strided_slice_attrs(const Backprop& op);

/// Checks the slice against a tensor of shape `whole`, and returns the slice's shape.
Shape strided_slice_shape(const Inference& op, const Shape& whole, int begin);
/// The slice of a vector whose elements are partly known.
std::optional<PartialInts> strided_slice_ints(const Inference& op, const PartialInts& elements,
                                              int begin);
/// The block that the slice picks, with a check of the indices that stay operands.
Block strided_slice_block(Lowering& op, const Shape& whole, int begin);
/// The same slice of an array, on the host.
Array take_strided_slice(const Execution& op, const Array& x, int begin);

/// Checks that input `begin + 3` can be broadcast to the slice of a tensor of shape `whole`.
void check_strided_slice_update(const Inference& op, const Shape& whole, int begin);
/// `x` with input `begin + 3` broadcast into the slice.
ir::Value update_strided_slice(Lowering& op, ir::Value x, int begin);

}  // namespace rillet::ops
