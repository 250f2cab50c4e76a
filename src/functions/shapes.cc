#include "rillet/shapes.h"

#include "functions/operands.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/fills.h"

namespace rillet::shapes {
namespace {

Tensor as_shape(const Operand& shape) {
  require((shape.dtype() == DType::int32 || shape.dtype() == DType::int64) && shape.rank() <= 1,
          "a shape must be an int32 or int64 vector, got {}{}", shape.dtype(), shape.shape());
  return as_vector(shape.tensor());
}

/// `shape[axis]`, `shape[axis:]` or `shape[:axis]`, according to which mask is set.
Tensor cut(const Tensor& shape, const Operand& axis, std::string_view mask) {
  const Tensor position = as_vector(converted(axis, DType::int64));
  return call("StridedSlice", {shape, position, position, Tensor::of<int64_t>({1})},
              {{std::string(mask), 1}});
}

/// Two shapes in the dtype of the first, unless that is a literal.
std::vector<Tensor> in_one_dtype(const Operand& first, const Operand& second) {
  const Tensor a = as_shape(first);
  const Tensor b = as_shape(second);
  if (a.dtype() == b.dtype()) return {a, b};
  const DType dtype = first.is_literal() ? b.dtype() : a.dtype();
  return {as_vector(converted(first, dtype)), as_vector(converted(second, dtype))};
}

}  // namespace

Tensor size(const Operand& shape) {
  const Tensor dims = as_shape(shape);
  if (const std::optional<Ints> known = known_ints(dims)) {
    int64_t product = 1;
    for (const int64_t dim : *known) product = checked_multiply(product, dim);
    return constant(product, dims.dtype());
  }
  return call("Prod", {dims, 0});
}

Tensor size(const Operand& shape, const Operand& axis) {
  return cut(as_shape(shape), axis, "shrink_axis_mask");
}

Tensor num_dimensions(const Operand& shape) { return num_elements(as_shape(shape), shape.dtype()); }

Tensor flatten(const Operand& shape) { return as_vector(size(shape)); }

Tensor reduce_dims(const Operand& shape, const Operand& axis) {
  const Tensor dims = as_shape(shape);
  // Slices clamp their bounds. Picking the first merged dimension by itself checks the axis.
  const Tensor first = size(dims, axis);
  const Tensor rest = cut(cut(dims, axis, "end_mask"), 1, "end_mask");
  return append(cut(dims, axis, "begin_mask"), size(prepend(rest, first)));
}

Tensor squeeze(const Operand& shape) {
  const Tensor dims = as_shape(shape);
  if (std::optional<Ints> known = known_ints(dims)) {
    std::erase(*known, 1);
    return constant(to_tensor(Array::from_ints(dims.dtype(), *known)));
  }
  return setdiff1d(dims, converted(Ints{1}, dims.dtype())).first;
}

Tensor flatten_tensor(const Operand& x) { return reshape(x, {-1}); }

Tensor reduce_tensor_dims(const Operand& x, const Operand& axis) {
  return reshape(x, reduce_dims(shape_of(x, DType::int64), axis));
}

Tensor head(const Operand& shape) { return take(shape, 1); }

Tensor tail(const Operand& shape) { return take_last(shape, 1); }

Tensor take(const Operand& shape, const Operand& count) {
  return split_sizes(as_shape(shape), ensure_shape(append(count, -1), {2}), 0)[0];
}

Tensor take_last(const Operand& shape, const Operand& count) {
  return split_sizes(as_shape(shape), ensure_shape(prepend(count, -1), {2}), 0)[1];
}

Tensor prepend(const Operand& shape, const Operand& dims) {
  const std::vector<Tensor> parts = in_one_dtype(shape, dims);
  return concat({parts[1], parts[0]}, 0);
}

Tensor append(const Operand& shape, const Operand& dims) {
  return concat(in_one_dtype(shape, dims), 0);
}

std::vector<Tensor> shape_n(const std::vector<Tensor>& tensors, DType dtype) {
  if (tensors.empty()) return {};
  return operation("ShapeN", tensors, {{"out_type", dtype}}).outputs();
}

Tensor reduced_shape(const Operand& shape, const Operand& axes) {
  const Tensor dims = as_shape(shape);
  std::optional<Ints> known_dims = known_ints(dims);
  const std::optional<Ints> known_axes = known_ints(axes.tensor());
  if (known_dims && known_axes) {
    for (const int64_t axis : *known_axes) {
      (*known_dims)[normalize_axis(axis, std::ssize(*known_dims))] = 1;
    }
    return constant(to_tensor(Array::from_ints(dims.dtype(), *known_dims)));
  }
  const Tensor given = as_vector(converted(axes, dims.dtype()));
  const Tensor from_end = call("AddV2", {given, num_dimensions(dims)});
  const Tensor positions = call("SelectV2", {call("Less", {given, 0}), from_end, given});
  return scatter_nd_update(dims, expand_dims(positions, 1), ones_like(positions));
}

Tensor broadcast(const Operand& a, const Operand& b) {
  return call("BroadcastArgs", in_one_dtype(a, b));
}

std::pair<Tensor, Tensor> broadcast_gradient_args(const Operand& a, const Operand& b) {
  const Operation op = operation("BroadcastGradientArgs", in_one_dtype(a, b));
  return {op.output(0), op.output(1)};
}

std::vector<Tensor> concat_offset(const std::vector<Tensor>& shapes, const Operand& axis) {
  std::vector<Tensor> inputs = {converted(axis, DType::int32)};
  inputs.insert(inputs.end(), shapes.begin(), shapes.end());
  return operation("ConcatOffset", inputs).outputs();
}

Tensor invert_permutation(const Operand& permutation) {
  return call("InvertPermutation", {permutation});
}

std::pair<Tensor, Tensor> setdiff1d(const Operand& x, const Operand& y, DType index_dtype) {
  const Operation op = operation("ListDiff", {x, y}, {{"out_idx", index_dtype}});
  return {op.output(0), op.output(1)};
}

Tensor dynamic_stitch(const std::vector<Tensor>& indices, const std::vector<Tensor>& data) {
  require(!data.empty() && indices.size() == data.size(),
          "dynamic_stitch needs one tensor of indices for each of data, got {} and {}",
          indices.size(), data.size());
  std::vector<Tensor> inputs;
  inputs.reserve(2 * data.size());
  for (const Tensor& rows : indices) inputs.push_back(converted(rows, DType::int32));
  inputs.insert(inputs.end(), data.begin(), data.end());
  return call("DynamicStitch", inputs);
}

}  // namespace rillet::shapes
