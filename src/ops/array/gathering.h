// Reading and writing by index, for tensors and for variables.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// The shape of a gather. `axis` and `batch_dims` may be negative, as in GatherV2's attributes.
Shape gather_shape(const Shape& params, const Shape& indices, int64_t axis, int64_t batch_dims);
/// The gather itself, which fails the run for an index out of range.
ir::Value checked_gather(ir::Value params, ir::Value indices, int64_t axis, int64_t batch_dims);
/// Its gradient, which is sparse for axis 0. `params_shape` is an int64 vector.
Gradient gather_gradient(const Tensor& upstream, const Tensor& params_shape, const Tensor& indices,
                         const Tensor& axis, int64_t batch_dims);

// In the "Nd" ops, the last axis of `indices` holds positions in the first axes of the tensor.
// One that is out of range fails the run, unless the attribute bad_indices_policy is "IGNORE".

Shape gather_nd_shape(const Shape& params, const Shape& indices);
ir::Value checked_gather_nd(const OpContext& op, ir::Value params, ir::Value indices);
void check_scatter_nd_shapes(const Shape& target, const Shape& indices, const Shape& updates);
/// `combiner` is one that `ir::scatter` takes, or `subtract`.
ir::Value checked_scatter_nd(const OpContext& op, ir::ScalarOp combiner, ir::Value target,
                             ir::Value indices, ir::Value updates);

}  // namespace rillet::ops
