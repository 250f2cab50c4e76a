// Ops that make tensors out of scalars. A fill is a broadcast, which its consumer never stores.
#include "ops/lists/stacked_lists.h"
#include "ops/lists/tensor_list.h"
#include "ops/support/shape_values.h"
#include "rillet/array.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

void fill_shape(Inference& op) {
  require(op.shape(0).rank() <= 1, "dims must be a vector, got {}", op.type(0));
  require(op.shape(1).is_compatible_with({}) || op.shape(1).is_compatible_with({1}),
          "value must be a scalar, got {}", op.type(1));
  const Shape shape = op.as_shape(0);
  op.set_shape(0, shape);
  const std::optional<PartialInts> value = carried_ints(op, 1);
  if (value && shape.rank() == 1 && is_known(shape[0]) && shape[0] <= kLongestShape) {
    carry_ints(op, 0, PartialInts(shape[0], value->front()));
  }
}

void lower_fill(Lowering& op) {
  op.set_output(0, ir::broadcast_to(ir::reshape(op.input(1), {}), op.output_shape()));
}

void fill_gradient(Backprop& op) {
  const Tensor total = sum(op.upstream());
  op.set(1, op.input(1).rank() == 0 ? total : reshape(total, runtime_shape(op.input(1))));
}

LoweringRule lower_constant_fill(double value) {
  return [value](Lowering& op) {
    if (op.output_dtype() == DType::variant) return lower_zero_list(op);
    op.set_output(0, op.builder().fill(op.output_dtype(), op.output_shape(), value));
  };
}

int one_hot_axis(const OpContext& op) {
  const int64_t axis = op.attr("axis").as_int();
  require(axis >= -1, "axis must be -1 or more, got {}", axis);
  return normalize_axis(axis, op.shape(0).rank() + 1);
}

void one_hot_shape(Inference& op) {
  for (int input = 1; input <= 3; ++input) op.with_rank(input, 0);
  const std::optional<int64_t> depth = op.integer(1);
  require(depth.value_or(0) >= 0, "depth must not be negative, got {}", depth.value_or(0));
  if (!op.shape(0).has_rank()) return;
  op.set_shape(0, insert_dim(op.shape(0), one_hot_axis(op), depth.value_or(kUnknownDim)));
}

void lower_one_hot(Lowering& op) {
  const int axis = one_hot_axis(op);
  const DType counted = op.dtype(0) == DType::int64 ? DType::int64 : DType::int32;
  const ir::Value indices =
      ir::reshape(ir::convert(op.input(0), counted), insert_dim(op.shape(0), axis, 1));
  const ir::Value places = op.builder().iota(counted, op.output_shape(), axis);
  op.set_output(0, ir::select(ir::equal(places, indices), op.input(2), op.input(3)));
}

void register_filling_ops(OpRegistry& registry) {
  registry.add({.name = "Fill",
                .doc = "A tensor that holds one value throughout.",
                .signature = "dims: index_type, value: T -> output: T where index_type: index",
                .shape = fill_shape,
                .lower = lower_fill,
                .gradient = fill_gradient});
  registry.add({.name = "ZerosLike",
                .doc = "Zeros with the shape and dtype of a tensor.",
                .signature = "x: T -> y: T",
                .shape = same_shape,
                .lower = lower_constant_fill(0),
                .run = zero_variant,
                .gradient = no_gradient});
  registry.add({.name = "OnesLike",
                .doc = "Ones with the shape and dtype of a tensor.",
                .signature = "x: T -> y: T where T: number|bool",
                .shape = same_shape,
                .lower = lower_constant_fill(1),
                .gradient = no_gradient,
                .reads_only_shapes = true});
  registry.add({.name = "Empty",
                .doc = "A tensor to be overwritten. It always starts as zeros.",
                .signature = "shape: int32 -> output: dtype",
                .attrs = {{"init", false}},
                .shape =
                    [](Inference& op) {
                      op.with_rank(0, 1);
                      op.set_shape(0, op.as_shape(0));
                    },
                .lower = lower_constant_fill(0)});
  registry.add({.name = "OneHot",
                .doc = "Marks each index in a new axis.",
                .signature = "indices: TI, depth: int32, on_value: T, off_value: T -> output: T "
                             "where TI: uint8|int8|index",
                .attrs = {{"axis", -1}},
                .shape = one_hot_shape,
                .lower = lower_one_hot,
                .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kFillingFamily = {"Fills", register_filling_ops};

}  // namespace rillet::ops
