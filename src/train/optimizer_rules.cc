// Each optimiser's rule. Where one of TensorFlow's ops is Keras's rule, it is used, since it
// changes a variable and its slots in one atomic update.
#include "core/check.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/optimizers.h"
#include "train/sparse_rows.h"

namespace rillet {
namespace {

void check_share(const char* name, double value) {
  require(value >= 0 && value < 1, "{} must be in [0, 1), got {}", name, value);
}

void check_not_negative(const char* name, double value) {
  require(value >= 0, "{} cannot be negative, got {}", name, value);
}

Operation add_to_rows(const Variable& variable, const Tensor& indices, const Tensor& rows) {
  return operation("ResourceScatterAdd", {variable.handle(), indices, rows});
}

/// Runs an op that takes the variable, its slots, and then `arguments`.
Operation apply_op(const char* op, const Optimizer::Definition::Update& update,
                   std::initializer_list<Operand> arguments, const Attrs& attrs = {}) {
  std::vector<Tensor> inputs = {update.variable.handle()};
  for (const Variable& slot : update.slots) inputs.push_back(slot.handle());
  for (const Operand& argument : arguments)
    inputs.push_back(argument.tensor_like(update.variable.dtype()));
  return operation(op, inputs, attrs);
}

class SGDRule : public Optimizer::Definition {
 public:
  explicit SGDRule(const SGDOptions& options) : options_(options) {
    check_share("SGD's momentum", options.momentum);
  }

  std::vector<Slot> slots() const override {
    if (options_.momentum == 0) return {};
    return {{"momentum"}};
  }

  Operation apply(const Update& update) const override {
    const Gradient& gradient = update.gradient;
    const Tensor& rate = update.learning_rate;
    if (options_.momentum > 0) {
      return apply_op("ResourceApplyKerasMomentum", update, {rate, gradient, options_.momentum},
                      {{"use_nesterov", options_.nesterov}});
    }
    if (gradient.is_sparse())
      return add_to_rows(update.variable, gradient.indices(), -rate * gradient.values());
    return apply_op("ResourceApplyGradientDescent", update, {rate, gradient});
  }

 private:
  SGDOptions options_;
};

class AdamRule : public Optimizer::Definition {
 public:
  explicit AdamRule(const AdamWOptions& options) : options_(options) {
    check_share("Adam's beta1", options.beta1);
    check_share("Adam's beta2", options.beta2);
    check_not_negative("Adam's epsilon", options.epsilon);
    check_not_negative("a weight decay", options.weight_decay);
  }

  std::vector<Slot> slots() const override {
    std::vector<Slot> slots = {{"adam_m"}, {"adam_v"}};
    if (options_.amsgrad) slots.push_back({"adam_max_v"});
    return slots;
  }

  Operation apply(const Update& update) const override {
    const Variable& variable = update.variable;
    const auto& is_excluded = options_.exclude_from_decay;
    if (options_.weight_decay == 0 || (is_excluded && is_excluded(update.original)))
      return adapt(update);
    const ControlDependencies after_decay(
        std::vector{variable.assign_sub(variable * options_.weight_decay * update.learning_rate)});
    return adapt(update);
  }

 private:
  Operation adapt(const Update& update) const {
    const Tensor steps = cast(update.step + 1, update.variable.dtype());
    return apply_op(options_.amsgrad ? "ResourceApplyAdamWithAmsgrad" : "ResourceApplyAdam", update,
                    {pow(options_.beta1, steps), pow(options_.beta2, steps), update.learning_rate,
                     options_.beta1, options_.beta2, options_.epsilon, update.gradient});
  }

  AdamWOptions options_;
};

class AdagradRule : public Optimizer::Definition {
 public:
  explicit AdagradRule(const AdagradOptions& options) : options_(options) {
    check_not_negative("Adagrad's initial accumulator", options.initial_accumulator);
    check_not_negative("Adagrad's epsilon", options.epsilon);
  }

  std::vector<Slot> slots() const override {
    return {{"adagrad_squares", options_.initial_accumulator}};
  }

  Operation apply(const Update& update) const override {
    const Variable& sums = update.slots[0];
    const Gradient gradient = merge_repeated_rows(update.gradient);
    const Tensor squares = square(gradient.values());
    const auto change = [&](const Tensor& earlier) {
      return -update.learning_rate * gradient.values() / sqrt(earlier + squares + options_.epsilon);
    };
    if (!gradient.is_sparse())
      return group({update.variable.assign_add(change(sums)), sums.assign_add(squares)});
    const Tensor& rows = gradient.indices();
    return group({add_to_rows(update.variable, rows, change(embedding_lookup(sums, rows))),
                  add_to_rows(sums, rows, squares)});
  }

 private:
  AdagradOptions options_;
};

class AdadeltaRule : public Optimizer::Definition {
 public:
  explicit AdadeltaRule(const AdadeltaOptions& options) : options_(options) {
    check_share("Adadelta's rho", options.rho);
    check_not_negative("Adadelta's epsilon", options.epsilon);
  }

  std::vector<Slot> slots() const override { return {{"adadelta_squares"}, {"adadelta_changes"}}; }

  Operation apply(const Update& update) const override {
    return apply_op("ResourceApplyAdadelta", update,
                    {update.learning_rate, options_.rho, options_.epsilon, update.gradient});
  }

 private:
  AdadeltaOptions options_;
};

class RMSPropRule : public Optimizer::Definition {
 public:
  explicit RMSPropRule(const RMSPropOptions& options) : options_(options) {
    check_share("RMSProp's rho", options.rho);
    check_share("RMSProp's momentum", options.momentum);
    check_not_negative("RMSProp's epsilon", options.epsilon);
  }

  std::vector<Slot> slots() const override {
    std::vector<Slot> slots = {{"rmsprop_squares"}};
    if (options_.centered) slots.push_back({"rmsprop_mean"});
    if (options_.momentum > 0) slots.push_back({"rmsprop_momentum"});
    return slots;
  }

  Operation apply(const Update& update) const override {
    std::vector<Operation> writes;
    const auto accumulate = [&](const Variable& slot, double kept, const Tensor& added) {
      Tensor value = kept * slot + added;
      writes.push_back(slot.assign(value));
      return value;
    };
    const double rho = options_.rho;
    const Tensor gradient = update.gradient;
    Tensor spread = accumulate(update.slots[0], rho, (1 - rho) * square(gradient));
    if (options_.centered) spread -= square(accumulate(update.slots[1], rho, (1 - rho) * gradient));
    Tensor change = update.learning_rate * gradient / sqrt(spread + options_.epsilon);
    if (options_.momentum > 0) change = accumulate(update.slots.back(), options_.momentum, change);
    writes.push_back(update.variable.assign_sub(change));
    return group(writes);
  }

 private:
  RMSPropOptions options_;
};

}  // namespace

SGD::SGD(const SGDOptions& options, const OptimizerOptions& common)
    : Optimizer(std::make_shared<SGDRule>(options), options.learning_rate, common) {}

Adam::Adam(const AdamOptions& options, const OptimizerOptions& common)
    : Optimizer(AdamW({.learning_rate = options.learning_rate,
                       .weight_decay = 0,
                       .beta1 = options.beta1,
                       .beta2 = options.beta2,
                       .epsilon = options.epsilon,
                       .amsgrad = options.amsgrad},
                      common)) {}

AdamW::AdamW(const AdamWOptions& options, const OptimizerOptions& common)
    : Optimizer(std::make_shared<AdamRule>(options), options.learning_rate, common) {}

Adagrad::Adagrad(const AdagradOptions& options, const OptimizerOptions& common)
    : Optimizer(std::make_shared<AdagradRule>(options), options.learning_rate, common) {}

Adadelta::Adadelta(const AdadeltaOptions& options, const OptimizerOptions& common)
    : Optimizer(std::make_shared<AdadeltaRule>(options), options.learning_rate, common) {}

RMSProp::RMSProp(const RMSPropOptions& options, const OptimizerOptions& common)
    : Optimizer(std::make_shared<RMSPropRule>(options), options.learning_rate, common) {}

}  // namespace rillet
