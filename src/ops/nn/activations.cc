// Activation functions and biases.
#include "ops/nn/channels.h"
#include "ops/support/composite.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluAlpha = 1.6732632423543772;

/// An activation op and the `*Grad` op that goes with it.
struct Activation {
  const char* name;
  const char* doc;
  const char* dtypes = "float";
  Attrs attrs = {};
  std::function<Value(Value x, const OpContext& op)> forward;
  /// Whether the slope is computed from the op's output instead of its input, which can then be
  /// overwritten.
  bool slope_from_output = false;
  /// What TensorFlow calls that argument of the `*Grad` op.
  const char* argument = "features";
  /// The gradient times the slope at `at`.
  std::function<Value(Value gradient, Value at, const OpContext& op)> backward;
  /// The slope's derivative with respect to `at`. None means zero.
  std::function<Tensor(const Tensor& at)> curvature = {};
};

void add_activation(OpRegistry& ops, const Activation& activation) {
  const std::string gradient_op = fmt::format("{}Grad", activation.name);
  const auto times_slope = [gradient_op, defaults = activation.attrs](const Backprop& op,
                                                                      const Tensor& at) {
    Attrs attrs;
    for (const auto& [name, value] : defaults) attrs.set(name, op.attr(name));
    return call(gradient_op, {op.upstream(), at}, attrs);
  };
  ops.add(
      {.name = activation.name,
       .doc = activation.doc,
       .signature = fmt::format("features: T -> activations: T where T: {}", activation.dtypes),
       .attrs = activation.attrs,
       .shape = same_shape,
       .lower = [forward = activation.forward](
                    Lowering& op) { set_rounded_output(op, 0, forward(widen(op.input(0)), op)); },
       .gradient =
           [times_slope, from_output = activation.slope_from_output](Backprop& op) {
             op.set(0, times_slope(op, from_output ? op.output() : op.input(0)));
           }});
  ops.add({.name = gradient_op,
           .doc = fmt::format("The gradient of {}.", activation.name),
           .signature = fmt::format("gradients: T, {}: T -> backprops: T where T: {}",
                                    activation.argument, activation.dtypes),
           .attrs = activation.attrs,
           .shape = merged_shape,
           .lower =
               [backward = activation.backward](Lowering& op) {
                 set_rounded_output(op, 0, backward(widen(op.input(0)), widen(op.input(1)), op));
               },
           .gradient =
               [times_slope, curvature = activation.curvature](Backprop& op) {
                 const Tensor& at = op.input(1);
                 if (op.needs(0)) op.set(0, times_slope(op, at));
                 if (!op.needs(1)) return;
                 op.set(1,
                        curvature ? op.upstream() * op.input(0) * curvature(at) : zeros_like(at));
               }});
}

/// A product rather than a choice, so that a NaN in the gradient shows, as in TensorFlow.
Value masked(Value gradient, Value mask) { return gradient * convert(mask, gradient.dtype()); }

Value elu(Value x, double scale, double alpha) {
  return select(x < 0, unary(ScalarOp::expm1, x) * (scale * alpha), scale == 1 ? x : x * scale);
}

Tensor one_where_negative(const Tensor& x) { return cast(x < 0, x.dtype()); }

void add_rectifiers(OpRegistry& ops) {
  add_activation(ops, {.name = "Relu",
                       .doc = "max(x, 0).",
                       .dtypes = "real",
                       .forward = [](Value x, const OpContext&) { return maximum(x, 0); },
                       .slope_from_output = true,
                       .backward = [](Value gradient, Value x,
                                      const OpContext&) { return masked(gradient, x > 0); }});
  add_activation(
      ops, {.name = "Relu6",
            .doc = "min(max(x, 0), 6).",
            .dtypes = "real",
            .forward = [](Value x, const OpContext&) { return minimum(maximum(x, 0), 6); },
            .slope_from_output = true,
            .backward = [](Value gradient, Value x,
                           const OpContext&) { return masked(gradient, (x > 0) & (x < 6)); }});
  const auto leak = [](Value value, Value x, const OpContext& op) {
    return select(x > 0, value, value * op.attr("alpha").as_float());
  };
  add_activation(ops, {.name = "LeakyRelu",
                       .doc = "x where it is positive, and alpha * x elsewhere.",
                       .attrs = {{"alpha", 0.2}},
                       .forward = [leak](Value x, const OpContext& op) { return leak(x, x, op); },
                       .backward = leak});
}

void add_smooth_activations(OpRegistry& ops) {
  add_activation(ops, {.name = "Elu",
                       .doc = "exp(x) - 1 where x is negative, and x elsewhere.",
                       .forward = [](Value x, const OpContext&) { return elu(x, 1, 1); },
                       .slope_from_output = true,
                       .argument = "outputs",
                       .backward =
                           [](Value gradient, Value y, const OpContext&) {
                             return select(y < 0, (y + 1) * gradient, gradient);
                           },
                       .curvature = one_where_negative});
  add_activation(
      ops, {.name = "Selu",
            .doc = "Elu, scaled so that it keeps a mean of 0 and a variance of 1.",
            .forward = [](Value x, const OpContext&) { return elu(x, kSeluScale, kSeluAlpha); },
            .slope_from_output = true,
            .argument = "outputs",
            .backward =
                [](Value gradient, Value y, const OpContext&) {
                  return gradient * select(y < 0, y + kSeluScale * kSeluAlpha, kSeluScale);
                },
            .curvature = one_where_negative});
  add_activation(ops, {.name = "Softplus",
                       .doc = "log(1 + exp(x)).",
                       .forward =
                           [](Value x, const OpContext&) {
                             return maximum(x, 0) + unary(ScalarOp::log1p, exp(-abs(x)));
                           },
                       .backward = [](Value gradient, Value x,
                                      const OpContext&) { return gradient * logistic(x); },
                       .curvature = [](const Tensor& x) { return sigmoid(x) * sigmoid(-x); }});
  add_activation(ops, {.name = "Softsign",
                       .doc = "x / (1 + |x|).",
                       .forward = [](Value x, const OpContext&) { return x / (abs(x) + 1); },
                       .backward =
                           [](Value gradient, Value x, const OpContext&) {
                             const Value divisor = abs(x) + 1;
                             return gradient / (divisor * divisor);
                           },
                       .curvature =
                           [](const Tensor& x) {
                             const Tensor divisor = abs(x) + 1;
                             return -2 * sign(x) / (square(divisor) * divisor);
                           }});
}

void bias_add_shape(Inference& op) {
  Shape shape = op.with_min_rank(0, 2);
  const int64_t channels = merge_dims(shape.dim(channel_axis(op)), op.with_rank(1, 1)[0],
                                      "the value's channels and the bias's length");
  if (shape.has_rank()) shape[normalize_axis(channel_axis(op), shape.rank())] = channels;
  op.set_shape(0, shape);
}

void add_bias_ops(OpRegistry& ops) {
  const auto add_bias_add = [&](const char* name, const Attrs& defaults) {
    ops.add({.name = name,
             .doc = "Adds one number to each channel.",
             .signature = "value: T, bias: T -> output: T where T: number",
             .attrs = defaults,
             .shape = bias_add_shape,
             .lower =
                 [](Lowering& op) {
                   const Value x = op.input(0);
                   op.set_output(0, x + along_channels(op.input(1), x, channel_axis(op)));
                 },
             .gradient =
                 [has_format = defaults.find("data_format") != nullptr](Backprop& op) {
                   op.set(0, op.upstream());
                   if (!op.needs(1)) return;
                   const Attr format = has_format ? op.attr("data_format") : Attr("NHWC");
                   op.set(1, sum_per_channel(op.upstream(), format));
                 }});
  };
  add_bias_add("BiasAdd", {{"data_format", "NHWC"}});
  add_bias_add("BiasAddV1", {});
  ops.add(
      {.name = "BiasAddGrad",
       .doc = "The sum of each channel.",
       .signature = "out_backprop: T -> output: T where T: number",
       .attrs = {{"data_format", "NHWC"}},
       .shape =
           [](Inference& op) { op.set_shape(0, {op.with_min_rank(0, 2).dim(channel_axis(op))}); },
       .lower =
           [](Lowering& op) { op.set_output(0, sum_per_channel(op.input(0), channel_axis(op))); },
       .gradient =
           [](Backprop& op) {
             op.set(0,
                    broadcast_along_channels(op.upstream(), op.input(0), op.attr("data_format")));
           }});
}

void register_activation_ops(OpRegistry& ops) {
  add_rectifiers(ops);
  add_smooth_activations(ops);
  add_bias_ops(ops);
}

}  // namespace

extern const OpFamily kActivationsFamily = {"Activations and biases", register_activation_ops};

}  // namespace rillet::ops
