// The greatest elements of each row.
#include <limits>

#include "ops/common.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// The indices and values of the `count` elements from place `first` on in each sorted row.
std::pair<Value, Value> ranked(Value x, bool descending, int64_t first, int64_t count) {
  const int axis = x.rank() - 1;
  const Value indices = slice_axis(argsort(x, descending), axis, first, count);
  return {indices, gather(x, indices, axis, axis)};
}

void top_k_shape(Inference& op, std::optional<int64_t> k) {
  Shape shape = op.with_min_rank(0, 1);
  if (k) {
    require(*k >= 0, "k cannot be negative, got {}", *k);
    require(!is_known(shape.dim(-1)) || *k <= shape.dim(-1), "k is {}, but the input is only {}",
            *k, op.type(0));
  }
  if (shape.has_rank()) shape[shape.rank() - 1] = k.value_or(kUnknownDim);
  op.set_shape(0, shape);
  op.set_shape(1, shape);
}

/// The result is sorted even where `sorted` is false, which leaves the order open.
void lower_top_k(Lowering& op) {
  const auto [indices, values] = ranked(op.input(0), true, 0, op.output_shape().dim(-1));
  op.set_output(0, values);
  op.set_output(1, convert(indices, op.output_dtype(1)));
}

void top_k_gradient(Backprop& op) {
  const Tensor shape = runtime_shape(op.input(0), DType::int64);
  const Tensor rows = call("StridedSlice", {shape, Ints{0}, Ints{-1}, Ints{1}});
  const Tensor row_starts = range(prod(rows)) * dim_of(op.input(0), -1, DType::int64);
  const Tensor places =
      cast(op.output(1), DType::int64) + expand_dims(reshape(row_starts, rows), -1);
  op.set(0, reshape(segment_sum(op.upstream(), places, prod(shape)), shape));
}

void in_top_k_shape(Inference& op) {
  if (op.num_inputs() > 2) op.with_rank(2, 0);
  op.set_shape(0, {merge_dims(op.with_rank(0, 2)[0], op.with_rank(1, 1)[0],
                              "the batch sizes of the predictions and the targets")});
}

/// Ties count in the target's favour. A target that is no class, or a row that is not finite,
/// gives false.
void lower_in_top_k(Lowering& op, Value k) {
  const Value predictions = op.input(0);
  const Value targets = convert(op.input(1), DType::int64);
  const Value own = gather(predictions, reshape(targets, {targets.size(), 1}), 1, 1);
  const Value better = reduce(ScalarOp::add, convert(predictions > own, DType::int64), {1});
  const Value finite =
      reduce(ScalarOp::bit_and, abs(predictions) < std::numeric_limits<double>::infinity(), {1});
  const Value is_class = (targets >= 0) & (targets < static_cast<double>(predictions.dim(1)));
  op.set_output(0, finite & is_class & (better < convert(k, DType::int64)));
}

void nth_element_shape(Inference& op) {
  const Shape& shape = op.with_min_rank(0, 1);
  op.with_rank(1, 0);
  if (const std::optional<int64_t> n = op.integer(1)) {
    require(*n >= 0 && (!is_known(shape.dim(-1)) || *n < shape.dim(-1)),
            "n must be a place in the last axis of {}, got {}", op.type(0), *n);
  }
  op.set_shape(0, shape.slice(0, shape.rank() - 1));
}

/// Equal elements share the gradient.
void nth_element_gradient(Backprop& op) {
  const Tensor chosen = cast(op.input(0) == expand_dims(op.output(), -1), op.output().dtype());
  op.set(0, chosen * expand_dims(op.upstream() / sum(chosen, -1), -1));
}

void register_ranking_ops(OpRegistry& ops) {
  ops.add({.name = "TopK",
           .doc = "The k greatest elements of each row, and their indices.",
           .signature = "input: T -> values: T, indices: int32 where T: real",
           .attrs = {{"sorted", true}},
           .shape = [](Inference& op) { top_k_shape(op, op.attr("k").as_int()); },
           .lower = lower_top_k,
           .gradient = top_k_gradient});
  ops.add({.name = "TopKV2",
           .doc = "TopK, with k as an input.",
           .signature = "input: T, k: Tk -> values: T, indices: index_type "
                        "where T: real, Tk: int16|index, index_type: int16|index",
           .attrs = {{"sorted", true}, {"index_type", DType::int32}},
           .shape =
               [](Inference& op) {
                 op.with_rank(1, 0);
                 top_k_shape(op, op.integer(1));
               },
           .lower = lower_top_k,
           .gradient = top_k_gradient});
  ops.add({.name = "InTopK",
           .doc = "Whether each target is among the k best predictions of its row.",
           .signature = "predictions: float32, targets: T -> precision: bool where T: index",
           .shape = in_top_k_shape,
           .lower =
               [](Lowering& op) {
                 lower_in_top_k(op, op.builder().constant(Array::scalar(op.attr("k").as_int())));
               },
           .gradient = no_gradient});
  ops.add({.name = "InTopKV2",
           .doc = "InTopK, with k as an input.",
           .signature = "predictions: float32, targets: T, k: T -> precision: bool where T: index",
           .shape = in_top_k_shape,
           .lower = [](Lowering& op) { lower_in_top_k(op, op.input(2)); },
           .gradient = no_gradient});
  ops.add({.name = "NthElement",
           .doc = "The element that sorting each row would put in place n.",
           .signature = "input: T, n: int32 -> values: T where T: real",
           .attrs = {{"reverse", false}},
           .shape = nth_element_shape,
           .lower =
               [](Lowering& op) {
                 const bool descending = op.attr("reverse").as_bool();
                 const Value nth = ranked(op.input(0), descending, op.integer(1), 1).second;
                 op.set_output(0, reshape(nth, op.output_shape()));
               },
           .gradient = nth_element_gradient});
}

const OpFamily kFamily("Ranking", register_ranking_ops);

}  // namespace
}  // namespace rillet::ops
