// The optimisers' update rules. Each is written once, and ops/updates.h makes its ops.
#include "ops/state/updates.h"

namespace rillet::ops {
namespace {

using ir::Value;

Value sign(Value x) { return unary(ir::ScalarOp::sign, x); }

/// Moves `x` towards zero by `amount`, and no further.
Value shrunk(Value x, Value amount) { return sign(x) * maximum(abs(x) - amount, 0); }

/// Updates a moving average, which keeps the share `decay` of its old value, and returns it.
Value blend(Value& average, Value fresh, Value decay) {
  return average = average + (fresh - average) * (1 - decay);
}

void descend(UpdateStep& step, Value change) { step["var"] = step["var"] - change; }

/// Fails the run unless the scalar argument is in the range that `valid` and `rule` describe.
void check_range(UpdateStep& step, const char* name, Value valid, const char* rule) {
  valid.builder().check({valid, step[name]}, [name, rule](std::span<const Array> operands) {
    require(operands[0].item<bool>(), "{} must be {}, got {}", name, rule, operands[1].to_double());
  });
}

void check_regularized(UpdateStep& step, bool rate_may_be_zero) {
  if (rate_may_be_zero) {
    check_range(step, "lr", step["lr"] >= 0, "at least 0");
  } else {
    check_range(step, "lr", step["lr"] > 0, "positive");
  }
  for (const char* name : {"l1", "l2", "l2_shrinkage"}) {
    if (step.has(name)) check_range(step, name, step[name] >= 0, "at least 0");
  }
}

void gradient_descent(UpdateStep& step) { descend(step, step["grad"] * step["alpha"]); }

void proximal_step(UpdateStep& step, Value rate) {
  step["var"] =
      shrunk(step["var"] - step["grad"] * rate, rate * step["l1"]) / (1 + step["l2"] * rate);
}

void proximal_gradient_descent(UpdateStep& step) { proximal_step(step, step["alpha"]); }

void momentum(UpdateStep& step) {
  const Value velocity = step["accum"] = step["accum"] * step["momentum"] + step["grad"];
  descend(step, step.flag("use_nesterov")
                    ? step["grad"] * step["lr"] + velocity * step["momentum"] * step["lr"]
                    : velocity * step["lr"]);
}

/// Here the velocity already holds the learning rate.
void keras_momentum(UpdateStep& step) {
  const Value push = step["grad"] * step["lr"];
  const Value velocity = step["accum"] = step["accum"] * step["momentum"] - push;
  step["var"] =
      step["var"] + (step.flag("use_nesterov") ? velocity * step["momentum"] - push : velocity);
}

void adagrad(UpdateStep& step) {
  const Value gradient = step["grad"];
  if (step.flag("update_slots")) step["accum"] = step["accum"] + gradient * gradient;
  descend(step, step.has("epsilon")
                    ? gradient * step["lr"] / (sqrt(step["accum"]) + step["epsilon"])
                    : gradient * step["lr"] * rsqrt(step["accum"]));
}

void proximal_adagrad(UpdateStep& step) {
  check_regularized(step, false);
  step["accum"] = step["accum"] + step["grad"] * step["grad"];
  proximal_step(step, step["lr"] * rsqrt(step["accum"]));
}

void adagrad_dual_averaging(UpdateStep& step) {
  Value& sum = step["gradient_accumulator"];
  Value& squares = step["gradient_squared_accumulator"];
  sum = sum + step["grad"];
  squares = squares + step["grad"] * step["grad"];
  const Value steps = convert(step["global_step"], sum.dtype());
  step["var"] = -step["lr"] * shrunk(sum, steps * step["l1"]) /
                (step["l2"] * steps * step["lr"] + sqrt(squares));
}

void adadelta(UpdateStep& step) {
  const Value gradient = step["grad"];
  const Value squares = blend(step["accum"], gradient * gradient, step["rho"]);
  const Value change =
      sqrt(step["accum_update"] + step["epsilon"]) * rsqrt(squares + step["epsilon"]) * gradient;
  blend(step["accum_update"], change * change, step["rho"]);
  descend(step, change * step["lr"]);
}

void rms_prop(UpdateStep& step) {
  const Value gradient = step["grad"];
  Value spread = blend(step["ms"], gradient * gradient, step["rho"]);
  if (step.has("mg")) {
    const Value mean = blend(step["mg"], gradient, step["rho"]);
    spread = spread - mean * mean;
  }
  step["mom"] =
      step["mom"] * step["momentum"] + gradient * step["lr"] / sqrt(spread + step["epsilon"]);
  descend(step, step["mom"]);
}

void adam(UpdateStep& step) {
  const Value gradient = step["grad"];
  const Value beta1 = step["beta1"];
  const Value rate = step["lr"] * sqrt(1 - step["beta2_power"]) / (1 - step["beta1_power"]);
  Value direction = blend(step["m"], gradient, beta1);
  Value squares = blend(step["v"], gradient * gradient, step["beta2"]);
  if (step.flag("use_nesterov")) direction = gradient * (1 - beta1) + beta1 * direction;
  if (step.has("vhat")) squares = step["vhat"] = maximum(step["vhat"], squares);
  descend(step, direction * rate / (sqrt(squares) + step["epsilon"]));
}

void ada_max(UpdateStep& step) {
  const Value direction = blend(step["m"], step["grad"], step["beta1"]);
  const Value peak = step["v"] = maximum(step["beta2"] * step["v"], abs(step["grad"]));
  descend(step, step["lr"] / (1 - step["beta1_power"]) * (direction / (peak + step["epsilon"])));
}

/// Takes longer steps where the gradient agrees with its moving average.
void signed_step(UpdateStep& step) {
  const Value gradient = step["grad"];
  const Value agreement =
      step["sign_decay"] * sign(gradient) * sign(blend(step["m"], gradient, step["beta"]));
  const Value factor =
      step.has("alpha") ? step["alpha"] + agreement : exp(step["logbase"] * agreement);
  descend(step, step["lr"] * factor * gradient);
}

void ftrl(UpdateStep& step) {
  // `linear` is kept either as it is, or multiplied by the learning rate.
  const bool multiplied = step.flag("multiply_linear_by_lr");
  check_regularized(step, multiplied);
  check_range(step, "lr_power", step["lr_power"] <= 0, "at most 0");
  const auto term = [&](Value x) { return multiplied ? x * step["lr"] : x; };
  const auto curvature = [&](Value x) { return multiplied ? x : x / step["lr"]; };

  Value gradient = step["grad"];
  const Value before = power(step["accum"], -step["lr_power"]);
  step["accum"] = step["accum"] + gradient * gradient;
  const Value after = power(step["accum"], -step["lr_power"]);
  if (step.has("l2_shrinkage")) gradient = gradient + 2 * step["l2_shrinkage"] * step["var"];
  const Value linear = step["linear"] =
      step["linear"] + (term(gradient) - curvature(after - before) * step["var"]);
  const Value l1 = term(step["l1"]);
  step["var"] = select(abs(linear) > l1,
                       (l1 * sign(linear) - linear) / (curvature(after) + 2 * term(step["l2"])), 0);
}

void register_optimizer_ops(OpRegistry& ops) {
  const Attrs nesterov = {{"use_nesterov", false}};
  const Attrs slots = {{"update_slots", true}};
  const Attrs linear = {{"multiply_linear_by_lr", false}};
  const std::vector<std::string> adam_arguments = {"beta1_power", "beta2_power", "lr",  "beta1",
                                                   "beta2",       "epsilon",     "grad"};
  // clang-format off
  const std::vector<UpdateRule> rules = {
      {.name = "GradientDescent", .doc = "gradient descent", .variables = {"var"},
       .arguments = {"alpha", "delta"}, .apply = gradient_descent, .sparse = false},
      {.name = "ProximalGradientDescent", .doc = "regularised gradient descent",
       .variables = {"var"}, .arguments = {"alpha", "l1", "l2", "delta"},
       .apply = proximal_gradient_descent},
      {.name = "Momentum", .doc = "gradient descent with momentum", .variables = {"var", "accum"},
       .arguments = {"lr", "grad", "momentum"}, .apply = momentum, .attrs = nesterov},
      {.name = "KerasMomentum", .doc = "Keras's form of momentum", .variables = {"var", "accum"},
       .arguments = {"lr", "grad", "momentum"}, .apply = keras_momentum, .attrs = nesterov,
       .reference = false},
      {.name = "Adagrad", .doc = "Adagrad", .variables = {"var", "accum"},
       .arguments = {"lr", "grad"}, .apply = adagrad, .attrs = slots},
      {.name = "AdagradV2", .doc = "Adagrad with an epsilon", .variables = {"var", "accum"},
       .arguments = {"lr", "epsilon", "grad"}, .apply = adagrad, .attrs = slots},
      {.name = "ProximalAdagrad", .doc = "regularised Adagrad", .variables = {"var", "accum"},
       .arguments = {"lr", "l1", "l2", "grad"}, .apply = proximal_adagrad},
      {.name = "AdagradDA", .doc = "Adagrad with dual averaging",
       .variables = {"var", "gradient_accumulator", "gradient_squared_accumulator"},
       .arguments = {"grad", "lr", "l1", "l2", "global_step"}, .apply = adagrad_dual_averaging},
      {.name = "Adadelta", .doc = "Adadelta", .variables = {"var", "accum", "accum_update"},
       .arguments = {"lr", "rho", "epsilon", "grad"}, .apply = adadelta},
      {.name = "RMSProp", .doc = "RMSProp", .variables = {"var", "ms", "mom"},
       .arguments = {"lr", "rho", "momentum", "epsilon", "grad"}, .apply = rms_prop},
      {.name = "CenteredRMSProp", .doc = "centred RMSProp", .variables = {"var", "mg", "ms", "mom"},
       .arguments = {"lr", "rho", "momentum", "epsilon", "grad"}, .apply = rms_prop},
      {.name = "Adam", .doc = "Adam", .variables = {"var", "m", "v"}, .arguments = adam_arguments,
       .apply = adam, .attrs = nesterov, .sparse = false},
      {.name = "AdamWithAmsgrad", .doc = "AMSGrad", .variables = {"var", "m", "v", "vhat"},
       .arguments = adam_arguments, .apply = adam, .sparse = false, .reference = false},
      {.name = "AdaMax", .doc = "AdaMax", .variables = {"var", "m", "v"},
       .arguments = {"beta1_power", "lr", "beta1", "beta2", "epsilon", "grad"}, .apply = ada_max,
       .sparse = false},
      {.name = "AddSign", .doc = "AddSign", .variables = {"var", "m"},
       .arguments = {"lr", "alpha", "sign_decay", "beta", "grad"}, .apply = signed_step,
       .sparse = false},
      {.name = "PowerSign", .doc = "PowerSign", .variables = {"var", "m"},
       .arguments = {"lr", "logbase", "sign_decay", "beta", "grad"}, .apply = signed_step,
       .sparse = false},
      {.name = "Ftrl", .doc = "FTRL-proximal", .variables = {"var", "accum", "linear"},
       .arguments = {"grad", "lr", "l1", "l2", "lr_power"}, .apply = ftrl, .attrs = linear},
      {.name = "FtrlV2", .doc = "FTRL-proximal with shrinkage",
       .variables = {"var", "accum", "linear"},
       .arguments = {"grad", "lr", "l1", "l2", "l2_shrinkage", "lr_power"}, .apply = ftrl,
       .attrs = linear},
  };
  // clang-format on
  for (const UpdateRule& rule : rules) add_update_ops(ops, rule);
}

}  // namespace

extern const OpFamily kOptimizersFamily = {"Optimiser updates", register_optimizer_ops};

}  // namespace rillet::ops
