// Ops that cut a block out of a tensor, or write one into it.
#include <algorithm>

#include "ops/array/strided_slice.h"
#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

void check_extent(int64_t begin, int64_t size, const Shape& shape, int axis) {
  const int64_t dim = shape.dim(axis);
  require(begin >= 0 && size >= -1 && (!is_known(dim) || std::max<int64_t>(size, 0) <= dim - begin),
          "a slice of size {} that begins at {} does not fit axis {} of the shape {}", size, begin,
          axis, shape);
}

void slice_shape(Inference& op) {
  const Shape& whole = op.shape(0);
  int64_t rank =
      merge_dims(op.with_rank(1, 1)[0], op.with_rank(2, 1)[0], "the lengths of begin and size");
  rank = merge_dims(rank, whole.rank(), "the length of begin and the rank of the input");
  if (!is_known(rank)) return;
  Shape shape = Shape::unknown(rank);
  const PartialInts sizes = op.partial_ints(2).value_or(PartialInts(rank));
  PartialInts begins = op.constant_ints(1).value_or(PartialInts(rank));
  for (int axis = 0; axis < rank; ++axis) {
    // Only a size of -1 makes the shape depend on where the slice begins.
    if (sizes[axis] == -1 && !begins[axis]) begins = op.partial_ints(1).value_or(begins);
    check_extent(begins[axis].value_or(0), sizes[axis].value_or(0), whole, axis);
    shape[axis] = sizes[axis].value_or(kUnknownDim);
    if (sizes[axis] == -1 && begins[axis] && is_known(whole.dim(axis))) {
      shape[axis] = whole[axis] - *begins[axis];
    }
  }
  op.set_shape(0, shape);
  const std::optional<PartialInts> elements = carried_ints(op, 0);
  if (elements && rank == 1 && begins[0] && is_known(shape[0])) {
    const auto first = elements->begin() + *begins[0];
    carry_ints(op, 0, PartialInts(first, first + shape[0]));
  }
}

void lower_slice(Lowering& op) {
  const Shape whole = op.shape(0);
  const Shape sizes = op.output_shape();
  if (const Array* begin = op.constant(1)) {
    op.set_output(0, ir::slice(op.input(0), begin->to_ints(), sizes));
    return;
  }
  op.builder().check({op.input(1)}, [whole, sizes](std::span<const Array> operands) {
    for (int axis = 0; axis < whole.rank(); ++axis) {
      check_extent(operands[0].view(axis, {}).to_int(), sizes[axis], whole, axis);
    }
  });
  const ir::Value begin = ir::convert(op.input(1), DType::int64);
  Block block;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    block.push_back({.size = sizes[axis]});
    if (sizes[axis] == whole[axis]) continue;
    block.back().moving_start = ir::reshape(ir::slice_axis(begin, 0, axis, 1), {});
  }
  op.set_output(0, read_block(op.input(0), block));
}

void slice_gradient(Backprop& op) {
  const Tensor& before = op.input(1);
  const Tensor after = runtime_shape(op.input(0), before.dtype()) -
                       runtime_shape(op.output(), before.dtype()) - before;
  op.set(0, call("Pad", {op.upstream(), stack({before, after}, 1)}));
}

void strided_shape(Inference& op) {
  op.set_shape(0, strided_slice_shape(op, op.shape(0), 1));
  const std::optional<PartialInts> elements = carried_ints(op, 0);
  if (elements && op.shape(0).rank() == 1) carry_ints(op, 0, strided_slice_ints(op, *elements, 1));
}

void lower_strided(Lowering& op) {
  const Block block = strided_slice_block(op, op.shape(0), 1);
  op.set_output(0, ir::reshape(read_block(op.input(0), block), op.output_shape()));
}

void strided_gradient(Backprop& op) {
  const Tensor shape = runtime_shape(op.input(0), op.input(1).dtype());
  op.set(0, call("StridedSliceGrad", {shape, op.input(1), op.input(2), op.input(3), op.upstream()},
                 strided_slice_attrs(op)));
}

/// The slice of the upstream gradient.
Tensor sliced_upstream(const Backprop& op) {
  return call("StridedSlice", {op.upstream(), op.input(1), op.input(2), op.input(3)},
              strided_slice_attrs(op));
}

void strided_grad_shape(Inference& op) {
  op.with_rank(0, 1);
  const Shape whole = op.as_shape(0);
  merge_shapes(strided_slice_shape(op, whole, 1), op.shape(4), "the shapes of the slice and of dy");
  op.set_shape(0, whole);
}

void lower_strided_grad(Lowering& op) {
  const Block block = strided_slice_block(op, op.output_shape(), 1);
  op.set_output(0, embed_block(op.output_shape(), block, op.input(4)));
}

void strided_update_gradient(Backprop& op) {
  const Tensor& value = op.input(4);
  if (op.needs(0)) {
    op.set(0, call("TensorStridedSliceUpdate",
                   {op.upstream(), op.input(1), op.input(2), op.input(3), zeros_like(value)},
                   strided_slice_attrs(op)));
  }
  // Adding zeros restores any leading axes of size 1 that the value has beyond the slice.
  if (op.needs(4)) op.set(4, unbroadcast(sliced_upstream(op) + zeros_like(value), value));
}

/// Checks a block of XLA's, whose start is the given input, and gives what is known of its shape.
Shape clamped_block_shape(const Inference& op, int start, Shape sizes) {
  const Shape& whole = op.shape(0);
  const int64_t rank = merge_dims(op.with_rank(start, 1)[0], whole.rank(),
                                  "the number of indices and the rank of the input");
  sizes = merge_shapes(sizes, Shape::unknown(rank), "the ranks of the block and the input");
  for (int axis = 0; axis < sizes.rank(); ++axis) check_extent(0, sizes[axis], whole, axis);
  return sizes;
}

/// A block that would stick out is moved back inside.
Block clamped_block(Lowering& op, int start, const Shape& sizes) {
  const ir::Value begin = ir::convert(op.input(start), DType::int64);
  Block block;
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    block.push_back({.size = sizes[axis]});
    const auto room = static_cast<double>(op.shape(0)[axis] - sizes[axis]);
    if (room == 0) continue;
    const ir::Value wanted = ir::reshape(ir::slice_axis(begin, 0, axis, 1), {});
    block.back().moving_start = ir::minimum(ir::maximum(wanted, 0), room);
  }
  return block;
}

void clamped_update_gradient(Backprop& op) {
  const Tensor& start = op.input(2);
  op.set(0, call("XlaDynamicUpdateSlice", {op.upstream(), zeros_like(op.input(1)), start}));
  op.set(1, call("XlaDynamicSlice",
                 {op.upstream(), start, runtime_shape(op.input(1), start.dtype())}));
}

// Keras 3 writes into a decoder's cache with these, even without XLA.
void register_clamped_slices(OpRegistry& registry) {
  registry.add(
      {.name = "XlaDynamicSlice",
       .doc = "A block of a tensor, moved inside if it would stick out.",
       .signature = "input: T, start_indices: Tindices, size_indices: Tindices -> output: T "
                    "where Tindices: index",
       .shape = [](Inference& op) { op.set_shape(0, clamped_block_shape(op, 1, op.as_shape(2))); },
       .lower =
           [](Lowering& op) {
             op.set_output(0, read_block(op.input(0), clamped_block(op, 1, op.output_shape())));
           },
       .gradient =
           [](Backprop& op) {
             op.set(0, call("XlaDynamicUpdateSlice",
                            {zeros_like(op.input(0)), op.upstream(), op.input(1)}));
           }});
  registry.add(
      {.name = "XlaDynamicUpdateSlice",
       .doc = "A copy of a tensor with a block replaced, moved inside if it would stick out.",
       .signature = "input: T, update: T, indices: Tindices -> output: T where Tindices: index",
       .shape =
           [](Inference& op) {
             clamped_block_shape(op, 2, op.shape(1));
             same_shape(op);
           },
       .lower =
           [](Lowering& op) {
             const Block block = clamped_block(op, 2, op.shape(1));
             op.set_output(0, write_block(op.input(0), block, op.input(1)));
           },
       .gradient = clamped_update_gradient});
}

void register_slicing_ops(OpRegistry& registry) {
  registry.add({.name = "Slice",
                .doc = "A block of a tensor.",
                .signature = "input: T, begin: Index, size: Index -> output: T where Index: index",
                .shape = slice_shape,
                .lower = lower_slice,
                .gradient = slice_gradient});
  registry.add(
      {.name = "StridedSlice",
       .doc = "NumPy's basic indexing: indices, ranges, new axes and an ellipsis.",
       .signature = "input: T, begin: Index, end: Index, strides: Index -> output: T "
                    "where Index: int16|index",
       .attrs = strided_slice_attrs(),
       .shape = strided_shape,
       .lower = lower_strided,
       .run = [](Execution& op) { op.set_output(0, take_strided_slice(op, op.input(0), 1)); },
       .gradient = strided_gradient});
  registry.add({.name = "StridedSliceGrad",
                .doc = "Zeros with a tensor written into a strided slice.",
                .signature = "shape: Index, begin: Index, end: Index, strides: Index, dy: T "
                             "-> output: T where Index: index",
                .attrs = strided_slice_attrs(),
                .shape = strided_grad_shape,
                .lower = lower_strided_grad,
                .gradient = [](Backprop& op) { op.set(4, sliced_upstream(op)); }});
  registry.add(
      {.name = "TensorStridedSliceUpdate",
       .doc = "A copy of a tensor with a value written into a strided slice.",
       .signature = "input: T, begin: Index, end: Index, strides: Index, value: T -> output: T "
                    "where Index: index",
       .attrs = strided_slice_attrs(),
       .shape =
           [](Inference& op) {
             check_strided_slice_update(op, op.shape(0), 1);
             same_shape(op);
           },
       .lower = [](Lowering& op) { op.set_output(0, update_strided_slice(op, op.input(0), 1)); },
       .gradient = strided_update_gradient});
  register_clamped_slices(registry);
}

}  // namespace

extern const OpFamily kSlicingFamily = {"Slicing", register_slicing_ops};

}  // namespace rillet::ops
