/// Algebra on shapes that are only known when a graph runs.
///
/// A shape here is an int32 or int64 vector, such as `shape_of` gives; a scalar counts as a vector
/// of one. Results keep the dtype, and chain into each other and into `reshape`:
///
///     Tensor rows = reshape(x, shapes::append(shapes::head(shape_of(x)), -1));
///
/// Since a shape is also a tensor, the functions that take any tensor say so in their names.
#pragma once

#include <utility>
#include <vector>

#include "rillet/operation.h"

namespace rillet::shapes {

/// The number of elements, as a scalar: [4,2,1] gives 8.
RILLET_API Tensor size(const Operand& shape);
/// The size of one dimension, as a scalar. A negative axis counts from the end.
RILLET_API Tensor size(const Operand& shape, const Operand& axis);
/// The rank, as a scalar: [4,2,1] gives 3.
RILLET_API Tensor num_dimensions(const Operand& shape);

/// All dimensions merged into one: [4,2,1] gives [8].
RILLET_API Tensor flatten(const Operand& shape);
/// The dimensions from `axis` on merged into one: [2,2,2] gives [2,4] at axis 1, [8] at axis 0,
/// and itself at axis -1. An axis out of range is an error.
RILLET_API Tensor reduce_dims(const Operand& shape, const Operand& axis);
/// The dimensions other than 1: [4,1,2,1] gives [4,2], and [1,1] gives [].
RILLET_API Tensor squeeze(const Operand& shape);

/// The elements of `x` as a vector.
RILLET_API Tensor flatten_tensor(const Operand& x);
/// The elements of `x` under the shape that `reduce_dims` gives.
RILLET_API Tensor reduce_tensor_dims(const Operand& x, const Operand& axis);

/// The first dimension, as a shape: [4,2,1] gives [4].
RILLET_API Tensor head(const Operand& shape);
/// The last dimension, as a shape: [4,2,1] gives [1].
RILLET_API Tensor tail(const Operand& shape);
/// The first or the last `count` dimensions. It is an error if there are fewer.
RILLET_API Tensor take(const Operand& shape, const Operand& count);
RILLET_API Tensor take_last(const Operand& shape, const Operand& count);
/// `shape` with one dimension, or all of another shape, before or after it.
RILLET_API Tensor prepend(const Operand& shape, const Operand& dims);
RILLET_API Tensor append(const Operand& shape, const Operand& dims);

// What gradient rules need.

/// The shapes of several tensors of one dtype.
RILLET_API std::vector<Tensor> shape_n(const std::vector<Tensor>& tensors,
                                       DType dtype = DType::int32);
/// What a reduction over `axes` gives if it keeps them: [2,3,5] over {0,-1} gives [1,3,1].
RILLET_API Tensor reduced_shape(const Operand& shape, const Operand& axes);
/// The shape to which `a` and `b` broadcast.
RILLET_API Tensor broadcast(const Operand& a, const Operand& b);
/// For each operand of a broadcasting op, the axes over which to sum the result's gradient.
RILLET_API std::pair<Tensor, Tensor> broadcast_gradient_args(const Operand& a, const Operand& b);
/// Where each part starts in the result, when tensors of these shapes are joined along `axis`.
RILLET_API std::vector<Tensor> concat_offset(const std::vector<Tensor>& shapes,
                                             const Operand& axis);
/// The permutation that undoes this one: [2,0,1] gives [1,2,0].
RILLET_API Tensor invert_permutation(const Operand& permutation);
/// The elements of the vector `x` that are not in `y`, in order, and their positions in `x`.
RILLET_API std::pair<Tensor, Tensor> setdiff1d(const Operand& x, const Operand& y,
                                               DType index_dtype = DType::int32);
/// Interleaves tensors: row `indices[m][i]` of the result is `data[m][i]`. The last write wins.
RILLET_API Tensor dynamic_stitch(const std::vector<Tensor>& indices,
                                 const std::vector<Tensor>& data);

}  // namespace rillet::shapes
