// Ops that give the same elements another shape, order or type.
#include <algorithm>

#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/shapes.h"

namespace rillet::ops {
namespace {

void set_reshaped(Inference& op, Shape shape) {
  op.set_shape(0, std::move(shape));
  carry_ints(op, 0, carried_ints(op, 0));
}

void lower_reshape(Lowering& op) { op.set_output(0, ir::reshape(op.input(0), op.output_shape())); }

void reshape_gradient(Backprop& op) {
  op.set(0, reshape(op.upstream(), runtime_shape(op.input(0), DType::int64)));
}

/// The product of the dimensions, without zeros if `skip_zeros`.
int64_t product_of(const Shape& shape, bool skip_zeros) {
  if (!shape.has_rank()) return kUnknownDim;
  int64_t product = 1;
  for (const int64_t size : shape) {
    if (size != 0 || !skip_zeros) product = multiply_dims(product, size);
  }
  return product;
}

/// The size for the -1 in a new shape whose other dimensions are `rest`. Zeros on both sides
/// cancel, so that an empty batch reshapes as any other does.
int64_t missing_dim(const Shape& from, const Shape& rest) {
  if (!rest.is_fully_known()) return kUnknownDim;
  const int64_t total = product_of(from, rest.num_elements() == 0);
  return is_known(total) ? total / product_of(rest, true) : kUnknownDim;
}

void reshape_shape(Inference& op) {
  require(op.shape(1).rank() <= 1, "shape must be a vector, got {}", op.type(1));
  const std::optional<PartialInts> sizes = op.partial_ints(1);
  if (!sizes) return;
  Shape shape = Shape::unknown(std::ssize(*sizes));
  int missing = -1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const std::optional<int64_t> size = (*sizes)[axis];
    if (!size) continue;
    require(*size >= -1, "size {} of the new shape must be -1 or more, got {}", axis, *size);
    require(*size != -1 || missing < 0, "only one size may be -1, got it at {} and {}", missing,
            axis);
    if (*size == -1) missing = axis;
    shape[axis] = *size;
  }
  const Shape asked = shape;
  if (missing >= 0) shape[missing] = missing_dim(op.shape(0), remove_dim(shape, missing));
  require(compatible(shape.num_elements(), op.shape(0).num_elements()),
          "cannot reshape {}, which has {} elements, to {}", op.type(0), op.shape(0).num_elements(),
          asked);
  set_reshaped(op, shape);
}

void expand_dims_shape(Inference& op) {
  const Shape& shape = op.shape(0);
  if (const auto axis = axis_input(op, 1, shape.has_rank() ? shape.rank() + 1 : -1)) {
    set_reshaped(op, insert_dim(shape, *axis, 1));
  } else if (shape.has_rank()) {
    op.set_shape(0, Shape::unknown(shape.rank() + 1));
  }
}

void squeeze_shape(Inference& op) {
  const Shape& shape = op.shape(0);
  const Ints& axes = op.attr("squeeze_dims").as_ints();
  if (axes.empty() ? !shape.is_fully_known() : !shape.has_rank()) return;
  std::vector<bool> listed(shape.rank());
  for (const int64_t axis : axes) {
    require(compatible(shape.dim(axis), 1), "cannot squeeze axis {} of {}: its size is not 1", axis,
            op.type(0));
    listed[normalize_axis(axis, shape.rank())] = true;
  }
  Shape squeezed;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes.empty() ? shape[axis] != 1 : !listed[axis]) squeezed.push_back(shape[axis]);
  }
  set_reshaped(op, squeezed);
}

void ensure_shape_shape(Inference& op) {
  set_reshaped(op, merge_shapes(op.shape(0), op.attr("shape").as_shape(),
                                "the actual and the expected shape"));
}

void bitcast_shape(Inference& op) {
  const auto from = static_cast<int64_t>(size_of(op.dtype(0)));
  const auto to = static_cast<int64_t>(size_of(op.attr("type").as_dtype()));
  if (from == 0 || to == 0) return;  // A dtype that Rillet lacks.
  const Shape& shape = op.shape(0);
  if (from >= to) {
    op.set_shape(0, from == to ? shape : shape.concat({from / to}));
    return;
  }
  require(shape.rank() != 0 && compatible(shape.dim(-1), to / from),
          "the last axis must have size {} to be read as {}, got {}", to / from,
          op.attr("type").as_dtype(), op.type(0));
  op.set_shape(0, shape.slice(0, shape.rank() - 1));
}

/// The axes of a transposition, made non-negative. Throws unless each appears once.
Ints checked_permutation(Ints axes) {
  const std::string given = to_string(axes);
  std::vector<bool> seen(axes.size());
  for (int64_t& axis : axes) {
    axis = normalize_axis(axis, std::ssize(axes));
    require(!seen[axis], "perm must name each axis once, got {}", given);
    seen[axis] = true;
  }
  return axes;
}

void transpose_shape(Inference& op) {
  const Shape& shape = op.shape(0);
  const int64_t rank =
      merge_dims(op.with_rank(1, 1)[0], shape.rank(), "the length of perm and the rank of x");
  Shape result = Shape::unknown(rank);
  if (const std::optional<Ints> permutation = op.ints(1)) {
    const Ints axes = checked_permutation(*permutation);
    for (int axis = 0; axis < rank; ++axis) result[axis] = shape.dim(axes[axis]);
  }
  op.set_shape(0, result);
}

ir::Value transposed(Lowering& op) {
  return ir::transpose(op.input(0), checked_permutation(op.ints(1)));
}

void transpose_gradient(Backprop& op) {
  Tensor permutation = op.input(1);
  if (const Array* known = constant_value(permutation)) {
    permutation = to_tensor(Array::from_ints(DType::int32, checked_permutation(known->to_ints())));
  } else {
    permutation = call("FloorMod", {permutation, num_elements(permutation, permutation.dtype())});
  }
  op.set(0, call(op.operation().op(), {op.upstream(), shapes::invert_permutation(permutation)}));
}

void broadcast_to_shape(Inference& op) {
  op.with_rank(1, 1);
  const Shape& from = op.shape(0);
  Shape shape = op.as_shape(1);
  if (shape.has_rank() && from.has_rank()) {
    const int added = shape.rank() - from.rank();
    require(added >= 0, "cannot broadcast {} to the lower rank of {}", op.type(0), shape);
    for (int axis = 0; axis < from.rank(); ++axis) {
      if (from[axis] == 1 || !is_known(from[axis])) continue;
      require(compatible(from[axis], shape[added + axis]), "cannot broadcast {} to {}", op.type(0),
              shape);
      shape[added + axis] = from[axis];
    }
  }
  op.set_shape(0, shape);
}

void register_reshapes(OpRegistry& registry) {
  registry.add({.name = "Reshape",
                .doc = "The same elements under another shape.",
                .signature = "tensor: T, shape: Tshape -> output: T where Tshape: index",
                .shape = reshape_shape,
                .lower = lower_reshape,
                .gradient = reshape_gradient,
                .keeps_elements = true});
  registry.add({.name = "ExpandDims",
                .doc = "Inserts an axis of size 1.",
                .signature = "input: T, dim: Tdim -> output: T where Tdim: index",
                .shape = expand_dims_shape,
                .lower = lower_reshape,
                .gradient = reshape_gradient,
                .keeps_elements = true});
  registry.add({.name = "Squeeze",
                .doc = "Removes axes of size 1.",
                .signature = "input: T -> output: T",
                .attrs = {{"squeeze_dims", Ints{}}},
                .shape = squeeze_shape,
                .lower = lower_reshape,
                .gradient = reshape_gradient,
                .keeps_elements = true});
  registry.add({.name = "EnsureShape",
                .doc = "Passes a tensor on if it has the expected shape.",
                .signature = "input: T -> output: T",
                .shape = ensure_shape_shape,
                .lower = lower_reshape,
                .gradient = pass_gradient});
  registry.add(
      {.name = "Bitcast",
       .doc = "The same bytes as another dtype.",
       .signature = "input: T -> output: type where T: number, type: number",
       .shape = bitcast_shape,
       .lower = [](Lowering& op) { op.set_output(0, ir::bitcast(op.input(0), op.output_type())); },
       .gradient = no_gradient});
}

void register_reshaping_ops(OpRegistry& registry) {
  register_reshapes(registry);
  registry.add({.name = "Transpose",
                .doc = "Reorders the axes.",
                .signature = "x: T, perm: Tperm -> y: T where Tperm: index",
                .shape = transpose_shape,
                .lower = [](Lowering& op) { op.set_output(0, transposed(op)); },
                .gradient = transpose_gradient});
  registry.add({.name = "ConjugateTranspose",
                .doc = "Reorders the axes and conjugates the elements.",
                .signature = "x: T, perm: Tperm -> y: T where Tperm: index",
                .shape = transpose_shape,
                .lower = [](Lowering& op) { op.set_output(0, ir::conjugate(transposed(op))); },
                .gradient = transpose_gradient});
  registry.add(
      {.name = "BroadcastTo",
       .doc = "Repeats a tensor to fill a shape, by NumPy's rules.",
       .signature = "input: T, shape: Tidx -> output: T where Tidx: index",
       .shape = broadcast_to_shape,
       .lower =
           [](Lowering& op) { op.set_output(0, ir::broadcast_to(op.input(0), op.output_shape())); },
       .gradient = [](Backprop& op) { op.set(0, unbroadcast(op.upstream(), op.input(0))); }});
}

}  // namespace

extern const OpFamily kReshapingFamily = {"Reshaping", register_reshaping_ops};

}  // namespace rillet::ops
