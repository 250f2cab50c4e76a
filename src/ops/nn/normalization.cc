// Batch normalisation.
#include <limits>

#include "ops/nn/channels.h"
#include "ops/support/composite.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;

/// Feature maps, with the arithmetic on their channels.
class Channels {
 public:
  Channels(const OpContext& op, Value x) : x_(widen(x)), axis_(channel_axis(op)) {}

  Value x() const { return x_; }
  /// How many elements each channel has.
  double count() const {
    return x_.size() == 0 ? 0 : static_cast<double>(x_.size()) / static_cast<double>(x_.dim(axis_));
  }
  /// An input in the dtype of the arithmetic.
  Value input(Lowering& op, int index) const { return convert(op.input(index), x_.dtype()); }
  Value spread(Value vector) const { return along_channels(vector, x_, axis_); }
  Value sum(Value maps) const { return sum_per_channel(maps, axis_); }

  /// The mean goes first. Folded into the offset, a large one would cancel all the digits.
  Value normalized(Value mean, Value factor, Value offset) const {
    return (x_ - spread(mean)) * spread(factor) + spread(offset);
  }

 private:
  Value x_;
  int axis_;
};

/// The channel count, once the vectors among the inputs are found to agree with it.
int64_t channel_count(const Inference& op, const Shape& x, std::initializer_list<int> vectors) {
  int64_t channels = x.dim(channel_axis(op));
  for (const int input : vectors) {
    channels = merge_dims(channels, op.with_rank(input, 1)[0],
                          fmt::format("the channels and the length of {}", op.input_name(input)));
  }
  return channels;
}

Shape batch_norm_input(const Inference& op, int input) {
  const Shape& x = op.shape(input);
  require(!x.has_rank() || x.rank() == 4 || x.rank() == 5, "{} must have rank 4 or 5, got {}",
          op.input_name(input), op.type(input));
  return x;
}

bool is_training(const OpContext& op) { return op.attr("is_training").as_bool(); }

/// In training, the given statistics only matter to a moving average, and may otherwise be empty.
bool reads_statistics(const OpContext& op) {
  return !is_training(op) || op.attr("exponential_avg_factor").as_float() != 1;
}

void fused_batch_norm_shape(Inference& op) {
  const Shape x = batch_norm_input(op, 0);
  const int64_t channels =
      reads_statistics(op) ? channel_count(op, x, {1, 2, 3, 4}) : channel_count(op, x, {1, 2});
  op.set_shape(0, x);
  for (int i = 1; i < op.num_outputs(); ++i) op.set_shape(i, i < 5 ? Shape{channels} : Shape());
}

/// Outputs 1 and 2 are the statistics to keep, and 3 and 4 those that the gradient needs.
void lower_fused_batch_norm(Lowering& op) {
  const Channels maps(op, op.input(0));
  const Value scale = maps.input(op, 1);
  const Value offset = maps.input(op, 2);
  const double epsilon = op.attr("epsilon").as_float();
  const auto set_outputs = [&](std::initializer_list<Value> values) {
    int index = 0;
    for (const Value value : values) set_rounded_output(op, index++, value);
    if (index < op.num_outputs()) op.set_output(5, op.builder().scalar(op.output_dtype(5), 0));
  };

  if (maps.x().size() == 0) {
    const Value nan =
        op.builder().fill(scale.dtype(), scale.shape(), std::numeric_limits<double>::quiet_NaN());
    set_outputs({maps.x(), nan, nan, nan, nan});
  } else if (is_training(op)) {
    const Value mean = maps.sum(maps.x()) / maps.count();
    const Value centred = maps.x() - maps.spread(mean);
    const Value variance = maps.sum(centred * centred) / maps.count();
    const Value unbiased = variance * (maps.count() / std::max(1.0, maps.count() - 1));
    const auto moving_average = [&](int input, Value fresh) {
      const double rate = op.attr("exponential_avg_factor").as_float();
      return reads_statistics(op) ? maps.input(op, input) * (1 - rate) + fresh * rate : fresh;
    };
    set_outputs({centred * maps.spread(rsqrt(variance + epsilon) * scale) + maps.spread(offset),
                 moving_average(3, mean), moving_average(4, unbiased), mean, variance});
  } else {
    const Value mean = maps.input(op, 3);
    const Value variance = maps.input(op, 4);
    set_outputs({maps.normalized(mean, rsqrt(variance + epsilon) * scale, offset), mean, variance,
                 mean, variance});
  }
}

/// As in TensorFlow, gradients flow from `y` alone, and not into the given statistics.
void fused_batch_norm_gradient(Backprop& op, const std::string& gradient_op) {
  const bool training = op.attr("is_training").as_bool();
  std::vector<Tensor> inputs = {op.upstream(), op.input(0), op.input(1),
                                training ? op.output(3) : op.input(3),
                                training ? op.output(4) : op.input(4)};
  if (op.num_outputs() > 5) inputs.push_back(op.output(5));
  const Operation gradients =
      operation(gradient_op, inputs, op.attrs({"epsilon", "data_format", "is_training"}));
  for (int i = 0; i < 3; ++i) op.set(i, gradients.output(i));
}

void fused_batch_norm_grad_shape(Inference& op) {
  const Shape x =
      merge_shapes(op.shape(0), batch_norm_input(op, 1), "the shapes of y_backprop and x");
  const int64_t channels = channel_count(op, x, {2, 3, 4});
  op.set_shape(0, x);
  for (int i = 1; i < 5; ++i) op.set_shape(i, {i < 3 ? channels : 0});
}

void lower_fused_batch_norm_grad(Lowering& op) {
  const Channels maps(op, op.input(1));
  const Value gradient = maps.input(op, 0);
  const Value centred = maps.x() - maps.spread(maps.input(op, 3));
  const Value inverse_deviation = rsqrt(maps.input(op, 4) + op.attr("epsilon").as_float());
  const Value by_offset = maps.sum(gradient);
  // The statistics of an empty batch are NaN, but its gradients are zero.
  const Value by_scale =
      maps.count() == 0 ? by_offset : maps.sum(gradient * centred) * inverse_deviation;

  Value by_normalized = gradient;
  if (is_training(op)) {  // The statistics depend on x too.
    by_normalized = gradient - maps.spread(by_offset / maps.count()) -
                    centred * maps.spread(by_scale * inverse_deviation / maps.count());
  }
  set_rounded_output(op, 0, by_normalized * maps.spread(maps.input(op, 2) * inverse_deviation));
  set_rounded_output(op, 1, by_scale);
  set_rounded_output(op, 2, by_offset);
  for (const int i : {3, 4}) op.set_output(i, op.builder().fill(op.output_dtype(i), {0}, 0));
}

/// In training the statistics are recomputed, so that their dependence on x counts.
void fused_batch_norm_grad_gradient(Backprop& op) {
  differentiate_formula(op, [&](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
    const Attr& format = op.attr("data_format");
    const Tensor& scale = inputs[2];
    const Tensor gradient = cast(inputs[0], scale.dtype());
    const Tensor x = cast(inputs[1], scale.dtype());
    const auto spread = [&](const Tensor& v) { return broadcast_along_channels(v, x, format); };
    const auto total = [&](const Tensor& maps) { return sum_per_channel(maps, format); };
    const auto mean = [&](const Tensor& maps) { return total(maps) / total(ones_like(x)); };

    const bool training = op.attr("is_training").as_bool();
    const Tensor centred = x - spread(training ? mean(x) : stop_gradient(inputs[3]));
    const Tensor variance = training ? mean(square(centred)) : stop_gradient(inputs[4]);
    const Tensor inverse_deviation = rsqrt(variance + op.attr("epsilon").as_float());
    const Tensor normalized = centred * spread(inverse_deviation);
    const Tensor by_normalized = training ? gradient - spread(mean(gradient)) -
                                                normalized * spread(mean(gradient * normalized))
                                          : gradient;
    return {cast(by_normalized * spread(scale * inverse_deviation), inputs[1].dtype()),
            total(gradient * normalized), total(gradient)};
  });
}

/// `statistics` is the type of all that is not an image. Version 3 has one more reserve space.
void add_fused_batch_norm(OpRegistry& ops, std::string_view version, std::string_view statistics) {
  const Attrs defaults = {{"epsilon", 1e-4}, {"data_format", "NHWC"}, {"is_training", true}};
  const bool third = version == "V3";
  const std::string reserves = fmt::format("reserve_space_1: {0}, reserve_space_2: {0}{1}",
                                           statistics, third ? ", reserve_space_3: U" : "");
  const char* dtypes = statistics == "T" ? "T: float" : "T: float, U: float";
  const std::string gradient_op = fmt::format("FusedBatchNormGrad{}", version);
  ops.add(
      {.name = fmt::format("FusedBatchNorm{}", version),
       .doc = "Normalises each channel, by the batch's statistics or by given ones.",
       .signature = fmt::format("x: T, scale: {0}, offset: {0}, mean: {0}, variance: {0} -> "
                                "y: T, batch_mean: {0}, batch_variance: {0}, {1} where {2}",
                                statistics, reserves, dtypes),
       .attrs = Attrs(defaults).set("exponential_avg_factor", 1.0),
       .shape = fused_batch_norm_shape,
       .lower = lower_fused_batch_norm,
       .gradient = [gradient_op](Backprop& op) { fused_batch_norm_gradient(op, gradient_op); }});
  ops.add({.name = gradient_op,
           .doc = fmt::format("The gradients of FusedBatchNorm{}.", version),
           .signature = fmt::format("y_backprop: T, x: T, scale: {0}, {1} -> x_backprop: T, "
                                    "scale_backprop: {0}, offset_backprop: {0}, "
                                    "reserve_space_{2}: {0}, reserve_space_{3}: {0} where {4}",
                                    statistics, reserves, third ? 4 : 3, third ? 5 : 4, dtypes),
           .attrs = defaults,
           .shape = fused_batch_norm_grad_shape,
           .lower = lower_fused_batch_norm_grad,
           .gradient = fused_batch_norm_grad_gradient});
}

// The batch normalisation of the oldest graphs.

void lower_global_normalization(Lowering& op) {
  const Channels maps(op, op.input(0));
  Value factor = rsqrt(maps.input(op, 2) + op.attr("variance_epsilon").as_float());
  if (op.attr("scale_after_normalization").as_bool()) factor = factor * maps.input(op, 4);
  set_rounded_output(op, 0, maps.normalized(maps.input(op, 1), factor, maps.input(op, 3)));
}

void lower_global_normalization_grad(Lowering& op) {
  const Channels maps(op, op.input(0));
  const bool scaled = op.attr("scale_after_normalization").as_bool();
  const Value gradient = maps.input(op, 4);
  const Value variance = maps.input(op, 2) + op.attr("variance_epsilon").as_float();
  const Value factor = scaled ? rsqrt(variance) * maps.input(op, 3) : rsqrt(variance);
  const Value by_offset = maps.sum(gradient);
  const Value by_factor = maps.sum(gradient * (maps.x() - maps.spread(maps.input(op, 1))));
  set_rounded_output(op, 0, gradient * maps.spread(factor));
  set_rounded_output(op, 1, -by_offset * factor);
  set_rounded_output(op, 2, by_factor * factor / (-2 * variance));
  set_rounded_output(op, 3, by_offset);
  set_rounded_output(
      op, 4,
      scaled ? by_factor * rsqrt(variance) : op.builder().fill(factor.dtype(), factor.shape(), 0));
}

void global_normalization_grad_gradient(Backprop& op) {
  differentiate_formula(op, [&](const std::vector<Tensor>& inputs) -> std::vector<Tensor> {
    const bool scaled = op.attr("scale_after_normalization").as_bool();
    const Tensor& gradient = inputs[4];
    const Tensor variance = inputs[2] + op.attr("variance_epsilon").as_float();
    const Tensor factor = scaled ? rsqrt(variance) * inputs[3] : rsqrt(variance);
    const Tensor by_offset = sum_per_channel(gradient, "NHWC");
    const Tensor by_factor = sum_per_channel(gradient * (inputs[0] - inputs[1]), "NHWC");
    return {gradient * factor, -by_offset * factor, by_factor * factor / (-2 * variance), by_offset,
            scaled ? by_factor * rsqrt(variance) : zeros_like(factor)};
  });
}

void add_global_normalization(OpRegistry& ops) {
  ops.add({.name = "BatchNormWithGlobalNormalization",
           .doc = "Normalises each channel by given statistics.",
           .signature = "t: T, m: T, v: T, beta: T, gamma: T -> result: T where T: float",
           .shape =
               [](Inference& op) {
                 Shape x = op.with_rank(0, 4);
                 x[3] = channel_count(op, x, {1, 2, 3, 4});
                 op.set_shape(0, x);
               },
           .lower = lower_global_normalization,
           .gradient =
               [](Backprop& op) {
                 const Operation gradients =
                     operation("BatchNormWithGlobalNormalizationGrad",
                               {op.input(0), op.input(1), op.input(2), op.input(4), op.upstream()},
                               op.attrs({"variance_epsilon", "scale_after_normalization"}));
                 for (int i = 0; i < 5; ++i) op.set(i, gradients.output(i));
               }});
  ops.add({.name = "BatchNormWithGlobalNormalizationGrad",
           .doc = "The gradients of BatchNormWithGlobalNormalization.",
           .signature = "t: T, m: T, v: T, gamma: T, backprop: T -> "
                        "dx: T, dm: T, dv: T, db: T, dg: T where T: float",
           .shape =
               [](Inference& op) {
                 const Shape x =
                     merge_shapes(op.with_rank(0, 4), op.shape(4), "the shapes of t and backprop");
                 op.set_shape(0, x);
                 const int64_t channels = channel_count(op, x, {1, 2, 3});
                 for (int i = 1; i < 5; ++i) op.set_shape(i, {channels});
               },
           .lower = lower_global_normalization_grad,
           .gradient = global_normalization_grad_gradient});
}

void register_normalization_ops(OpRegistry& ops) {
  add_fused_batch_norm(ops, "", "T");
  add_fused_batch_norm(ops, "V2", "U");
  add_fused_batch_norm(ops, "V3", "U");
  add_global_normalization(ops);
}

}  // namespace

extern const OpFamily kNormalizationFamily = {"Normalisation", register_normalization_ops};

}  // namespace rillet::ops
