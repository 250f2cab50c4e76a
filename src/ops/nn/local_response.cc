// Local response normalisation: x * (bias + alpha * the sum of x^2 over nearby channels)^-beta.
#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

void lrn_shape(Inference& op) {
  const int64_t radius = op.attr("depth_radius").as_int();
  require(radius >= 0 && radius <= INT32_MAX, "depth_radius must be in [0, 2^31), got {}", radius);
  Shape shape = op.with_rank(0, 4);
  for (int i = 1; i < op.num_inputs(); ++i) {
    shape = merge_shapes(shape, op.shape(i), "the shapes of the inputs");
  }
  op.set_shape(0, shape);
}

/// A sum of shifted slices, which fuses into one loop along the channels.
Value sum_nearby_channels(const OpContext& op, Value x) {
  const int64_t channels = x.dim(3);
  const int64_t radius = std::min(op.attr("depth_radius").as_int(), channels);
  const Value padded = pad(x, 0, {{}, {}, {}, {radius, radius}});
  Value total = slice_axis(padded, 3, 0, channels);
  for (int64_t i = 1; i <= 2 * radius; ++i) total = total + slice_axis(padded, 3, i, channels);
  return total;
}

Value lrn_base(const OpContext& op, Value x) {
  return sum_nearby_channels(op, x * x) * op.attr("alpha").as_float() + op.attr("bias").as_float();
}

/// `base` to the power of -beta. The usual betas need only roots.
Value lrn_factor(const OpContext& op, Value base) {
  const double beta = op.attr("beta").as_float();
  if (beta == 0.5) return rsqrt(base);
  if (beta == 0.75) return rsqrt(base) * sqrt(rsqrt(base));
  return power(base, -beta);
}

void lower_lrn_grad(Lowering& op) {
  const Value gradient = widen(op.input(0));
  const Value x = widen(op.input(1));
  const Value base = lrn_base(op, x);
  const double beta = op.attr("beta").as_float();
  const Value nearby = sum_nearby_channels(op, gradient * widen(op.input(2)) / base);
  set_rounded_output(
      op, 0,
      gradient * lrn_factor(op, base) - x * nearby * (2 * beta * op.attr("alpha").as_float()));
}

void lrn_grad_gradient(Backprop& op) {
  const auto sum_nearby = [&](const Tensor& x) {
    const Tensor box = ones({2 * op.attr("depth_radius").as_int() + 1, 1, 1, 1}, x.dtype());
    const Tensor channels = gather(runtime_shape(x), Ints{3});
    const Tensor columns = reshape(x, concat({Tensor::of({-1}), channels, Tensor::of({1, 1})}, 0));
    return reshape(call("Conv2D", {columns, box}, {{"strides", Ints(4, 1)}, {"padding", "SAME"}}),
                   runtime_shape(x));
  };
  differentiate_formula(op, [&](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
    const double alpha = op.attr("alpha").as_float();
    const double beta = op.attr("beta").as_float();
    const Tensor& gradient = inputs[0];
    const Tensor& x = inputs[1];
    const Tensor base = sum_nearby(square(x)) * alpha + op.attr("bias").as_float();
    return {gradient * pow(base, -beta) -
            x * sum_nearby(gradient * inputs[2] / base) * (2 * alpha * beta)};
  });
}

void register_local_response_ops(OpRegistry& ops) {
  const Attrs defaults = {{"depth_radius", 5}, {"bias", 1.0}, {"alpha", 1.0}, {"beta", 0.5}};
  ops.add({.name = "LRN",
           .doc = "Divides each element by a power of the energy in nearby channels.",
           .signature = "input: T -> output: T where T: float",
           .attrs = defaults,
           .shape = lrn_shape,
           .lower =
               [](Lowering& op) {
                 const Value x = widen(op.input(0));
                 set_rounded_output(op, 0, x * lrn_factor(op, lrn_base(op, x)));
               },
           .gradient =
               [](Backprop& op) {
                 op.set(0, call("LRNGrad", {op.upstream(), op.input(0), op.output()},
                                op.attrs({"depth_radius", "bias", "alpha", "beta"})));
               }});
  ops.add(
      {.name = "LRNGrad",
       .doc = "The gradient of LRN.",
       .signature = "input_grads: T, input_image: T, output_image: T -> output: T where T: float",
       .attrs = defaults,
       .shape = lrn_shape,
       .lower = lower_lrn_grad,
       .gradient = lrn_grad_gradient});
}

}  // namespace

extern const OpFamily kLocalResponseFamily = {"Normalisation", register_local_response_ops};

}  // namespace rillet::ops
