// What the host kernels and the gradients of lists share.
#pragma once

#include "graph/tensor_list.h"
#include "ops/lists/items.h"

namespace rillet::ops {

/// A list's shapes are vectors with -1 for an unknown size, or the scalar -1 for an unknown rank.
Shape spelled_shape(const Array& spelling);
/// The reverse.
Array spelling_of(const Shape& shape, DType dtype);

/// Passes a list from an input to an output, and returns it to be changed. It is only copied if
/// someone else still holds it, so a loop updates its list in constant time.
TensorList& forward_list(Execution& op, int input, int output);

/// AddN and ZerosLike of variants. An item that is missing or was never set counts as zero.
void add_variants(Execution& op);
void zero_variant(Execution& op);

// The gradient of a list is a list in which missing items are zero. These read and write those.
// `indices` is a scalar for one item, or a vector for rows.

/// The items at `indices`, shaped as `like`.
Tensor take_gradient(const Tensor& list, const Tensor& indices, const Tensor& like);
/// A list that holds just `values` at `indices`. Repeats add up.
Gradient put_gradient(const Tensor& values, const Tensor& indices);
Tensor clear_gradient(const Tensor& list, const Tensor& indices);

}  // namespace rillet::ops
