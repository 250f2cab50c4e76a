// Ops that combine the entries of a sparse tensor along axes.
#include <algorithm>
#include <numeric>

#include "ops/math/segment_kernel.h"
#include "ops/sparse/sparse_tensor.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/shapes.h"

namespace rillet::ops {
namespace {

/// The tensor with the reduced axes removed or of size 1, so that entries share positions.
SparseTensor collapsed(const Execution& op) {
  SparseTensor tensor = sparse_input(op, 0);
  Positions& positions = tensor.positions;
  Ints kept(positions.rank);
  std::iota(kept.begin(), kept.end(), 0);
  for (const int64_t given : op.input(3).to_ints()) {
    const int axis = normalize_axis(given, positions.rank);
    tensor.shape[axis] = 1;
    for (int64_t row = 0; row < positions.count; ++row) {
      positions.coordinates[row * positions.rank + axis] = 0;
    }
    if (!op.attr("keep_dims").as_bool()) std::erase(kept, axis);
  }
  const Positions shape(1, positions.rank, tensor.shape);
  return {positions.columns(kept), tensor.values, shape.columns(kept).coordinates};
}

void reduce_shape(Inference& op) {
  sparse_sizes(op, 0);
  require(op.shape(3).rank() <= 1, "reduction_axes must be a scalar or a vector, got {}",
          op.type(3));
  if (op.num_outputs() == 3) set_sparse_shapes(op, {});
}

void run_reduce(Execution& op, SegmentReduction reduction) {
  const SparseTensor tensor = collapsed(op);
  const Groups groups(tensor.positions);
  if (op.num_outputs() == 3) return set_sparse_output(op, tensor.combined(groups, reduction));
  const Ints offsets = tensor.positions.rows(groups.order).offsets(tensor.shape);
  Array flat(tensor.values.dtype(), {Shape(tensor.shape).num_elements()});
  reduce_sorted_segments(reduction, tensor.values, groups.order, offsets, flat);
  op.set_output(0, flat.reshaped(tensor.shape));
}

/// For each entry, the element of `reduced` to which it contributed.
Tensor spread_over_entries(const Backprop& op, const Tensor& reduced, const Tensor& axes) {
  const Tensor shape = shapes::reduced_shape(op.input(2), axes);
  return gather_nd(reshape(reduced, shape), minimum(op.input(0), shape - 1));
}

/// For each entry, the sum of `values` over all entries that are reduced together with it.
Tensor group_sums(const Backprop& op, const Tensor& values, const Tensor& axes) {
  return spread_over_entries(op, call("SparseReduceSum", {op.input(0), values, op.input(2), axes}),
                             axes);
}

void sparse_sum_gradient(Backprop& op) {
  op.set(1, spread_over_entries(op, op.upstream(), op.input(3)));
}

/// Entries that tie for a maximum share its gradient equally.
void max_gradient(Backprop& op) {
  const Tensor& axes = op.input(3);
  const Tensor chosen =
      cast(op.input(1) == spread_over_entries(op, op.output(), axes), op.output().dtype());
  op.set(1, spread_over_entries(op, op.upstream(), axes) * chosen / group_sums(op, chosen, axes));
}

/// Numbers the rows of the last axis, and gives each entry that of its row.
void number_rows(std::span<const Array> operands, std::span<Array> results) {
  const Positions positions(operands[0]);
  Ints outer(positions.rank - 1);
  std::iota(outer.begin(), outer.end(), 0);
  const Groups groups(positions.columns(outer));
  for (size_t i = 0; i < groups.order.size(); ++i) {
    results[0].mutable_data<int64_t>()[groups.order[i]] = groups.ids[i];
  }
}

void sparse_softmax_shape(Inference& op) {
  const SparseSizes sizes = sparse_sizes(op, 0);
  require(!is_known(sizes.rank) || sizes.rank >= 2, "the rank must be 2 or more, got {}",
          sizes.rank);
  op.set_shape(0, {sizes.count});
}

void lower_softmax(Lowering& op) {
  const ir::Value logits = ir::widen(op.input(1));
  const ir::HostCall call = {"number rows", number_rows, {{DType::int64, logits.shape()}}};
  const ir::Value rows = op.builder().host_call(call, {op.input(0)})[0];
  const auto over_row = [&](ir::ScalarOp combiner, ir::Value x) {
    const ir::Value identity = op.builder().constant(ir::identity_of(combiner, x.dtype()));
    return ir::gather(ir::scatter(combiner, ir::broadcast_to(identity, x.shape()), rows, x), rows);
  };
  const ir::Value powers = ir::exp(logits - over_row(ir::ScalarOp::maximum, logits));
  op.set_output(0, ir::convert(powers / over_row(ir::ScalarOp::add, powers), op.dtype(1)));
}

void softmax_gradient(Backprop& op) {
  const Tensor weighted = group_sums(op, op.upstream() * op.output(), Tensor::of({-1}));
  op.set(1, (op.upstream() - weighted) * op.output());
}

void register_reduction(OpRegistry& registry, OpDef def, SegmentReduction reduction,
                        const std::string& dtypes) {
  const std::string inputs =
      "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32 -> ";
  def.signature = inputs + "output: T where T: " + dtypes;
  def.attrs = {{"keep_dims", false}};
  def.shape = reduce_shape;
  def.run = [reduction](Execution& op) { run_reduce(op, reduction); };
  registry.add(def);
  def.doc = def.name + " with a sparse result.";
  def.name += "Sparse";
  def.signature =
      inputs + "output_indices: int64, output_values: T, output_shape: int64 where T: " + dtypes;
  def.gradient = {};
  registry.add(def);
}

void register_sparse_reductions(OpRegistry& registry) {
  register_reduction(registry,
                     {.name = "SparseReduceSum",
                      .doc = "The sums of a sparse tensor along axes.",
                      .gradient = sparse_sum_gradient},
                     SegmentReduction::sum, "number");
  register_reduction(registry,
                     {.name = "SparseReduceMax",
                      .doc = "The largest entries along axes, or 0 where there are none.",
                      .gradient = max_gradient},
                     SegmentReduction::maximum, "real");
  registry.add(
      {.name = "SparseSoftmax",
       .doc = "The softmax over the entries of each innermost row.",
       .signature = "sp_indices: int64, sp_values: T, sp_shape: int64 -> output: T where T: float",
       .shape = sparse_softmax_shape,
       .lower = lower_softmax,
       .gradient = softmax_gradient});
}

}  // namespace

extern const OpFamily kSparseReductionsFamily = {"Sparse reductions", register_sparse_reductions};

}  // namespace rillet::ops
