// The greatest elements of each row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/dispatch.h"
#include "ops/support/common.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// Fills `best` with the places of the greatest elements of `row`, in the order of `argsort`.
/// A heap has the worst of them on top, so most elements cost one comparison.
template <class T>
void select_greatest(std::span<const T> row, std::span<int32_t> best) {
  const auto beats = [](T a, T b) { return !(a <= b) && !std::isnan(b); };
  const auto precedes = [&](int32_t a, int32_t b) {
    return beats(row[a], row[b]) || (a < b && !beats(row[b], row[a]));
  };
  std::iota(best.begin(), best.end(), 0);
  std::make_heap(best.begin(), best.end(), precedes);
  for (auto i = static_cast<int32_t>(best.size()); i < std::ssize(row); ++i) {
    if (!beats(row[i], row[best.front()])) continue;
    std::pop_heap(best.begin(), best.end(), precedes);
    best.back() = i;
    std::push_heap(best.begin(), best.end(), precedes);
  }
  std::sort_heap(best.begin(), best.end(), precedes);
}

void select_in_rows(std::span<const Array> operands, std::span<Array> results) {
  const int64_t width = operands[0].shape().dim(-1);
  const int64_t k = results[0].shape().dim(-1);
  dispatch(kFloatTypes, operands[0].dtype(), [&]<class T>() {
    for (int64_t row = 0; row * k < results[0].size(); ++row) {
      select_greatest(operands[0].data<T>().subspan(row * width, width),
                      results[0].mutable_data<int32_t>().subspan(row * k, k));
    }
  });
}

/// The int32 places of the greatest elements of each row, shaped as `shape`.
Value places_of_greatest(Value x, const Shape& shape) {
  // Decoders and detectors keep a few of many thousand scores, which is no reason to sort them all.
  if (is_floating(x.dtype()) && shape.dim(-1) <= x.dim(-1) / 2 && x.dim(-1) <= INT32_MAX) {
    return x.builder().host_call({"top_k", select_in_rows, {{DType::int32, shape}}}, {widen(x)})[0];
  }
  return slice_axis(argsort(x, true), x.rank() - 1, 0, shape.dim(-1));
}

Value take_from_rows(Value x, Value places) {
  return gather(x, places, x.rank() - 1, x.rank() - 1);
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
  const Value indices = places_of_greatest(op.input(0), op.output_shape());
  op.set_output(0, take_from_rows(op.input(0), indices));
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

void lower_nth_element(Lowering& op) {
  const Value x = op.input(0);
  const Value place =
      slice_axis(argsort(x, op.attr("reverse").as_bool()), x.rank() - 1, op.integer(1), 1);
  op.set_output(0, reshape(take_from_rows(x, place), op.output_shape()));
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
           .lower = lower_nth_element,
           .gradient = nth_element_gradient});
}

}  // namespace

extern const OpFamily kRankingFamily = {"Ranking", register_ranking_ops};

}  // namespace rillet::ops
