// Softmax, and the losses.
#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// The parts of a softmax along the last axis.
struct Softmax {
  explicit Softmax(Value logits)
      : shifted(logits - reduce(ScalarOp::maximum, logits, {-1}, true)),
        exponentials(exp(shifted)),
        total(reduce(ScalarOp::add, exponentials, {-1}, true)) {}

  Value probabilities() const { return exponentials * (1 / total); }
  Value logarithms() const { return shifted - log(total); }

  Value shifted;  // So that no exponential overflows.
  Value exponentials;
  Value total;
};

void softmax_shape(Inference& op) { op.set_shape(0, op.with_min_rank(0, 1)); }

Tensor row_sums(const Tensor& x) { return sum(x, -1, {.keep_dims = true}); }

Tensor through_softmax(const Tensor& gradient, const Tensor& probabilities) {
  return (gradient - row_sums(gradient * probabilities)) * probabilities;
}

void cross_entropy_shape(Inference& op) {
  const Shape shape = merge_shapes(broadcast_shapes(op.shape(0), op.shape(1)), Shape::unknown(2),
                                   "the ranks of the broadcast inputs and of a matrix");
  op.set_shape(0, {shape[0]});
  op.set_shape(1, shape);
}

void lower_cross_entropy(Lowering& op) {
  const Softmax softmax(broadcast_to(widen(op.input(0)), op.output_shape(1)));
  const Value labels = widen(op.input(1));
  set_rounded_output(op, 0,
                     reduce(ScalarOp::add, labels * (log(softmax.total) - softmax.shifted), {1}));
  set_rounded_output(op, 1, softmax.probabilities() - labels);
}

void sparse_cross_entropy_shape(Inference& op) {
  const Shape logits = op.with_rank(0, 2);
  const int64_t batch =
      merge_dims(logits[0], op.with_rank(1, 1)[0], "the batch sizes of the logits and the labels");
  require(logits[1] != 0, "there must be at least one class, but the logits are {}", op.type(0));
  op.set_shape(0, {batch});
  op.set_shape(1, {batch, logits[1]});
}

void lower_sparse_cross_entropy(Lowering& op) {
  const Shape shape = op.shape(0);
  check_indices(op.input(1), shape[1], "labels");
  const Value labels = reshape(op.input(1), {shape[0], 1});
  const Softmax softmax(widen(op.input(0)));
  const Value loss = log(softmax.total) - gather(softmax.shifted, labels, 1, 1);
  const Value is_label = equal(op.builder().iota(labels.dtype(), shape, 1), labels);
  set_rounded_output(op, 0, reshape(loss, {shape[0]}));
  set_rounded_output(op, 1, softmax.probabilities() - convert(is_label, loss.dtype()));
}

/// The second output is the loss's gradient, so only second derivatives flow into it.
Tensor logits_gradient(const Backprop& op, const std::function<Tensor()>& logits) {
  Tensor gradient = expand_dims(op.upstream(0), -1) * op.output(1);
  if (!op.raw_upstream(1).connected()) return gradient;
  return gradient + through_softmax(op.upstream(1), call("Softmax", {logits()}));
}

void cross_entropy_gradient(Backprop& op) {
  const auto logits = [&] { return broadcast_to(op.input(0), runtime_shape(op.output(1))); };
  if (op.needs(0)) op.set(0, unbroadcast(logits_gradient(op, logits), op.input(0)));
  if (!op.needs(1)) return;
  // TensorFlow leaves out what the second output contributes here, and so does this.
  const Tensor gradient = expand_dims(op.upstream(0), -1) * -call("LogSoftmax", {logits()});
  op.set(1, unbroadcast(gradient, op.input(1)));
}

void register_softmax_ops(OpRegistry& ops) {
  ops.add(
      {.name = "Softmax",
       .doc = "Exponentials that add up to 1 along the last axis.",
       .signature = "logits: T -> softmax: T where T: float",
       .shape = softmax_shape,
       .lower =
           [](Lowering& op) {
             set_rounded_output(op, 0, Softmax(widen(op.input(0))).probabilities());
           },
       .gradient = [](Backprop& op) { op.set(0, through_softmax(op.upstream(), op.output())); }});
  ops.add({.name = "LogSoftmax",
           .doc = "The logarithm of Softmax.",
           .signature = "logits: T -> logsoftmax: T where T: float",
           .shape = softmax_shape,
           .lower =
               [](Lowering& op) {
                 set_rounded_output(op, 0, Softmax(widen(op.input(0))).logarithms());
               },
           .gradient =
               [](Backprop& op) {
                 op.set(0, op.upstream() - row_sums(op.upstream()) * exp(op.output()));
               }});
  ops.add({.name = "SoftmaxCrossEntropyWithLogits",
           .doc = "Each row's cross-entropy against a distribution, and its gradient.",
           .signature = "features: T, labels: T -> loss: T, backprop: T where T: float",
           .shape = cross_entropy_shape,
           .lower = lower_cross_entropy,
           .gradient = cross_entropy_gradient});
  ops.add({.name = "SparseSoftmaxCrossEntropyWithLogits",
           .doc = "Each row's cross-entropy against a class number, and its gradient.",
           .signature = "features: T, labels: Tlabels -> loss: T, backprop: T "
                        "where T: float, Tlabels: index",
           .shape = sparse_cross_entropy_shape,
           .lower = lower_sparse_cross_entropy,
           .gradient = [](Backprop& op) {
             op.set(0, logits_gradient(op, [&] { return op.input(0); }));
           }});
}

}  // namespace

extern const OpFamily kSoftmaxFamily = {"Softmax and losses", register_softmax_ops};

}  // namespace rillet::ops
