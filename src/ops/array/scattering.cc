// Ops that write or accumulate updates at indices, giving a new tensor.
#include "ops/array/gathering.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

/// The elements of `x` at the op's indices, with its policy for those out of range.
Tensor at_indices(const Backprop& op, const Tensor& x, const Tensor& indices) {
  return call("GatherNd", {x, indices}, op.attrs({"bad_indices_policy"}));
}

/// Unlike the ops on variables, these take no vector of indices, unless it is empty.
void check_shapes(const Inference& op, const Shape& target, int indices) {
  if (op.shape(indices).num_elements() > 0) op.with_min_rank(indices, 2);
  check_scatter_nd_shapes(target, op.shape(indices), op.shape(indices + 1));
}

void scatter_nd_shape(Inference& op) {
  op.with_rank(2, 1);
  const Shape shape = op.as_shape(2);
  check_shapes(op, shape, 0);
  op.set_shape(0, shape);
}

void lower_scatter_nd(Lowering& op) {
  const ir::Value zeros = op.builder().fill(op.output_dtype(), op.output_shape(), 0);
  const auto combiner = holds_objects(zeros.dtype()) ? ir::ScalarOp::select : ir::ScalarOp::add;
  op.set_output(0, checked_scatter_nd(op, combiner, zeros, op.input(0), op.input(1)));
}

void update_gradient(Backprop& op) {
  if (op.needs(0)) {
    op.set(0, call("TensorScatterUpdate", {op.upstream(), op.input(1), zeros_like(op.input(2))},
                   op.attrs({"bad_indices_policy"})));
  }
  if (op.needs(2)) op.set(2, at_indices(op, op.upstream(), op.input(1)));
}

void scatter_add_gradient(Backprop& op) {
  pass_gradient(op);
  if (op.needs(2)) op.set(2, at_indices(op, op.upstream(), op.input(1)));
}

void subtract_gradient(Backprop& op) {
  pass_gradient(op);
  if (op.needs(2)) op.set(2, -at_indices(op, op.upstream(), op.input(1)));
}

/// All operands that tie for an extreme share its gradient equally.
void scatter_extreme_gradient(Backprop& op) {
  const Tensor& indices = op.input(1);
  const DType dtype = op.output().dtype();
  const Tensor kept = cast(op.input(0) == op.output(), dtype);
  const Tensor chosen = cast(op.input(2) == at_indices(op, op.output(), indices), dtype);
  const Tensor ties =
      call("TensorScatterAdd", {kept, indices, chosen}, op.attrs({"bad_indices_policy"}));
  const Tensor share = op.upstream() / ties;
  op.set(0, share * kept);
  op.set(2, at_indices(op, share, indices) * chosen);
}

OpDef tensor_scatter(OpDef def, ir::ScalarOp combiner) {
  if (def.signature.empty()) {
    def.signature =
        "tensor: T, indices: Tindices, updates: T -> output: T "
        "where T: number|bool, Tindices: index";
  }
  def.attrs = {{"bad_indices_policy", ""}};
  def.shape = [](Inference& op) {
    check_shapes(op, op.shape(0), 1);
    same_shape(op);
  };
  def.lower = [combiner](Lowering& op) {
    op.set_output(0, checked_scatter_nd(op, combiner, op.input(0), op.input(1), op.input(2)));
  };
  return def;
}

/// The Inplace ops take rows by a vector of indices, which wrap around.
OpDef row_scatter(OpDef def, ir::ScalarOp combiner) {
  def.signature = "x: T, i: int32, v: T -> y: T";
  def.shape = [](Inference& op) {
    check_scatter_nd_shapes(op.shape(0), op.with_rank(1, 1).concat({1}), op.shape(2));
    same_shape(op);
  };
  def.lower = [combiner](Lowering& op) {
    const auto count = static_cast<double>(op.shape(0)[0]);
    const ir::Value rows = ir::reshape((op.input(1) % count + count) % count, {op.shape(1)[0], 1});
    op.set_output(0, checked_scatter_nd(op, combiner, op.input(0), rows, op.input(2)));
  };
  return def;
}

void register_tensor_scatters(OpRegistry& registry) {
  using enum ir::ScalarOp;
  registry.add(tensor_scatter({.name = "TensorScatterUpdate",
                               .doc = "A copy of a tensor with updates written at positions.",
                               .signature = "tensor: T, indices: Tindices, updates: T -> output: T "
                                            "where Tindices: int16|uint16|index",
                               .gradient = update_gradient},
                              select));
  registry.add(tensor_scatter({.name = "TensorScatterAdd",
                               .doc = "A copy of a tensor with updates added at positions.",
                               .gradient = scatter_add_gradient},
                              add));
  registry.add(tensor_scatter({.name = "ScatterNdNonAliasingAdd",
                               .doc = "The older name of TensorScatterAdd.",
                               .signature = "input: T, indices: Tindices, updates: T -> output: T "
                                            "where T: number|bool, Tindices: index",
                               .gradient = scatter_add_gradient},
                              add));
  registry.add(tensor_scatter({.name = "TensorScatterSub",
                               .doc = "A copy of a tensor with updates subtracted at positions.",
                               .gradient = subtract_gradient},
                              subtract));
  registry.add(tensor_scatter({.name = "TensorScatterMax",
                               .doc = "A copy of a tensor, raised to the updates at positions.",
                               .gradient = scatter_extreme_gradient},
                              maximum));
  registry.add(tensor_scatter({.name = "TensorScatterMin",
                               .doc = "A copy of a tensor, lowered to the updates at positions.",
                               .gradient = scatter_extreme_gradient},
                              minimum));
}

void register_scattering_ops(OpRegistry& registry) {
  registry.add(
      {.name = "ScatterNd",
       .doc = "Zeros with updates added at positions.",
       .signature = "indices: Tindices, updates: T, shape: Tindices -> output: T "
                    "where Tindices: int16|index",
       .attrs = {{"bad_indices_policy", ""}},
       .shape = scatter_nd_shape,
       .lower = lower_scatter_nd,
       .gradient = [](Backprop& op) { op.set(1, at_indices(op, op.upstream(), op.input(0))); }});
  register_tensor_scatters(registry);
  registry.add(row_scatter({.name = "InplaceUpdate", .doc = "A copy with some rows replaced."},
                           ir::ScalarOp::select));
  registry.add(row_scatter({.name = "InplaceAdd", .doc = "A copy with some rows increased."},
                           ir::ScalarOp::add));
  registry.add(row_scatter({.name = "InplaceSub", .doc = "A copy with some rows decreased."},
                           ir::ScalarOp::subtract));
}

}  // namespace

extern const OpFamily kScatteringFamily = {"Scattering", register_scattering_ops};

}  // namespace rillet::ops
