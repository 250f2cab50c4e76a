// Building the instructions that combine many elements: reductions, windows and contractions.
#include <algorithm>

#include "core/shapes.h"
#include "ir/builder.h"

namespace rillet::ir {
namespace {

// Adds an instruction on the widened operands, and rounds its result back to their dtype.
Value add_widened(Opcode opcode, const Shape& shape, std::initializer_list<Value> operands,
                  Details details) {
  const Value first = *operands.begin();
  Builder& builder = first.builder();
  std::vector<ValueId> ids;
  for (const Value operand : operands) {
    require(operand.dtype() == first.dtype(), "dtypes differ: {} and {}", first.type(),
            operand.type());
    ids.push_back(widen(operand).id());
  }
  const DType computed = builder.module()[ids[0]].type.dtype;
  return convert(builder.add({opcode, {computed, shape}, std::move(ids), std::move(details)}),
                 first.dtype());
}

Shape without_axes(const Shape& shape, const Ints& sorted_axes) {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!std::binary_search(sorted_axes.begin(), sorted_axes.end(), axis))
      result.push_back(shape[axis]);
  }
  return result;
}

// The shape of x[batch, spatial..., channels] with one position for each window.
Shape windowed_shape(Shape shape, const Window& window) {
  require(shape.rank() == std::ssize(window) + 2, "a window of {} axes does not fit the shape {}",
          window.size(), shape);
  for (int axis = 0; axis < std::ssize(window); ++axis) {
    const WindowDim& dim = window[axis];
    require(dim.size > 0 && dim.stride > 0 && dim.dilation > 0,
            "a window's size, stride and dilation must be positive, got {}, {} and {}", dim.size,
            dim.stride, dim.dilation);
    shape[axis + 1] = dim.output_size(shape[axis + 1]);
  }
  return shape;
}

Shape filter_shape(const Convolution& geometry, int64_t in, int64_t out) {
  require(geometry.groups > 0 && in % geometry.groups == 0 && out % geometry.groups == 0,
          "{} input and {} output channels do not divide into {} groups", in, out, geometry.groups);
  Shape shape;
  for (const WindowDim& dim : geometry.window) shape.push_back(dim.size);
  return shape.concat({in / geometry.groups, out});
}

Shape convolved_shape(const Shape& input, const Shape& filter, const Convolution& geometry) {
  Shape shape = windowed_shape(input, geometry.window);
  require(filter == filter_shape(geometry, input.dim(-1), filter.dim(-1)),
          "the filter {} does not fit the input {} in {} groups", filter, input, geometry.groups);
  shape[shape.rank() - 1] = filter.dim(-1);
  return shape;
}

// A contraction of nothing is zero, and no kernel needs to know.
Value contract(Opcode opcode, const Shape& shape, Value a, Value b, Details details) {
  if (a.size() == 0 || b.size() == 0 || shape.num_elements() == 0) {
    return a.builder().fill(a.dtype(), shape, 0);
  }
  return add_widened(opcode, shape, {a, b}, std::move(details));
}

void expect_gradient_shape(Value gradient, const Shape& expected) {
  require(gradient.shape() == expected, "the output's gradient must have the shape {}, got {}",
          expected, gradient.shape());
}

}  // namespace

Value reduce(ScalarOp combiner, Value x, const Ints& axes, bool keep_dims) {
  Ints sorted;
  for (const int64_t axis : axes) sorted.push_back(normalize_axis(axis, x.rank()));
  std::sort(sorted.begin(), sorted.end());
  Shape kept = x.shape();
  Ints long_axes;
  for (const int64_t axis : sorted) {
    if (kept[axis] != 1) long_axes.push_back(axis);
    kept[axis] = 1;
  }
  if (x.size() == 0) {
    x = broadcast_to(x.builder().constant(identity_of(combiner, x.dtype())), kept);
  } else if (!long_axes.empty()) {
    x = add_widened(Opcode::reduce, kept, {x}, Reduction{combiner, long_axes});
  }
  return keep_dims ? x : reshape(x, without_axes(kept, sorted));
}

Value arg_reduce(ScalarOp combiner, Value x, int axis) {
  axis = normalize_axis(axis, x.rank());
  require(x.dim(axis) > 0, "axis {} of {} is empty", axis, x.type());
  Shape kept = x.shape();
  kept[axis] = 1;
  const Value indices = x.builder().add(
      {Opcode::arg_reduce, {DType::int64, kept}, {widen(x).id()}, Reduction{combiner, {axis}}});
  return reshape(indices, without_axes(kept, {axis}));
}

Value scan(Value x, Scan scan) {
  scan.axis = normalize_axis(scan.axis, x.rank());
  return add_widened(Opcode::scan, x.shape(), {x}, scan);
}

Value reduce_window(ScalarOp combiner, Value x, const Window& window) {
  return add_widened(Opcode::reduce_window, windowed_shape(x.shape(), window), {x},
                     Pooling{combiner, window});
}

Value select_and_scatter(Value x, Value source, const Window& window) {
  expect_gradient_shape(source, windowed_shape(x.shape(), window));
  return contract(Opcode::select_and_scatter, x.shape(), x, source,
                  Pooling{ScalarOp::maximum, window});
}

Value dot(Value a, Value b, Dot layout) {
  require(a.rank() >= 2 && b.rank() >= 2, "both operands need two axes: a is {}, b is {}", a.type(),
          b.type());
  const int64_t m = a.dim(layout.transpose_a ? -1 : -2);
  const int64_t k = a.dim(layout.transpose_a ? -2 : -1);
  const int64_t n = b.dim(layout.transpose_b ? -2 : -1);
  require(k == b.dim(layout.transpose_b ? -1 : -2), "inner dimensions differ: a is {}, b is {}",
          a.type(), b.type());
  const Shape b_batch = b.shape().slice(0, b.rank() - 2);
  const Shape batch = broadcast_shapes(a.shape().slice(0, a.rank() - 2), b_batch);
  const Shape shape = batch.concat({m, n});
  const Shape b_matrix = {b.dim(-2), b.dim(-1)};

  // With one matrix on the right, the batch is just more rows on the left.
  if (batch.rank() > 0 && b_batch.num_elements() == 1 && !layout.transpose_a) {
    const Value rows = reshape(a, {checked_multiply(batch.num_elements(), m), k});
    return reshape(dot(rows, reshape(b, b_matrix), layout), shape);
  }
  a = broadcast_to(a, batch.concat({a.dim(-2), a.dim(-1)}));
  return contract(Opcode::dot, shape, a, broadcast_to(b, batch.concat(b_matrix)), layout);
}

Value convolution(Value x, Value filter, const Convolution& geometry) {
  return contract(Opcode::convolution, convolved_shape(x.shape(), filter.shape(), geometry), x,
                  filter, geometry);
}

Value convolution_input_gradient(Value output_gradient, Value filter, const Shape& input_shape,
                                 const Convolution& geometry) {
  expect_gradient_shape(output_gradient, convolved_shape(input_shape, filter.shape(), geometry));
  return contract(Opcode::convolution_input_gradient, input_shape, output_gradient, filter,
                  geometry);
}

Value convolution_filter_gradient(Value x, Value output_gradient, const Convolution& geometry) {
  const Shape filter = filter_shape(geometry, x.dim(-1), output_gradient.dim(-1));
  expect_gradient_shape(output_gradient, convolved_shape(x.shape(), filter, geometry));
  return contract(Opcode::convolution_filter_gradient, filter, x, output_gradient, geometry);
}

Value argsort(Value x, bool descending) {
  require(x.dim(-1) <= INT32_MAX, "the last axis of {} is too long to sort", x.type());
  return x.builder().add(
      {Opcode::argsort, {DType::int32, x.shape()}, {widen(x).id()}, Sort{descending}});
}

Value random_bits(Value key, Value counter, int64_t blocks) {
  require(key.type() == Type{DType::uint32, {2}} && counter.type() == Type{DType::uint32, {4}},
          "Philox needs a key uint32[2] and a counter uint32[4], got {} and {}", key.type(),
          counter.type());
  return key.builder().add(
      {Opcode::random_bits, {DType::uint32, {blocks, 4}}, {key.id(), counter.id()}});
}

}  // namespace rillet::ir
