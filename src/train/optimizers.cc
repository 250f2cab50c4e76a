#include "rillet/optimizers.h"

#include <mutex>

#include "core/check.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/math.h"

namespace rillet {
namespace {

Variable step_counter() {
  const EagerScope eager;
  return Variable(int64_t{0}, {.name = "step", .trainable = false});
}

class AdamDefinition : public Optimizer::Definition {
 public:
  explicit AdamDefinition(const AdamOptions& options)
      : beta1_(options.beta1), beta2_(options.beta2), epsilon_(options.epsilon) {
    require(beta1_ >= 0 && beta1_ < 1 && beta2_ >= 0 && beta2_ < 1,
            "Adam's beta1 and beta2 must be in [0, 1), got {} and {}", beta1_, beta2_);
    require(epsilon_ >= 0, "Adam's epsilon cannot be negative, got {}", epsilon_);
  }

  std::vector<Variable> make_slots(const Variable& variable) const override {
    const auto slot = [&](const char* role) {
      return Variable(zeros_like(variable), {.name = variable.name() + role, .trainable = false});
    };
    return {slot("/adam_m"), slot("/adam_v")};
  }

  Operation apply(const Update& update) const override {
    const Tensor steps = cast(update.step + 1, update.variable.dtype());
    return operation("ResourceApplyAdam",
                     {update.variable.handle(), update.slots[0].handle(), update.slots[1].handle(),
                      pow(beta1_, steps), pow(beta2_, steps), update.learning_rate, beta1_, beta2_,
                      epsilon_, update.gradient.dense()});
  }

 private:
  double beta1_;
  double beta2_;
  double epsilon_;
};

}  // namespace

LearningRate::LearningRate(double constant)
    : schedule_([constant](const Tensor& /*step*/) { return Tensor::scalar(constant); }) {
  require(constant >= 0, "a learning rate cannot be negative, got {}", constant);
}

Optimizer::Definition::~Definition() = default;

std::vector<Variable> Optimizer::Definition::make_slots(const Variable& /*variable*/) const {
  return {};
}

struct Optimizer::State {
  std::vector<Variable> slots_of(const Variable& variable) {
    const std::lock_guard lock(mutex);
    for (const auto& [owner, owned] : slots) {
      if (owner.is_same(variable)) return owned;
    }
    const EagerScope eager;
    return slots.emplace_back(variable, definition->make_slots(variable)).second;
  }

  std::shared_ptr<const Definition> definition;
  LearningRate learning_rate;
  Variable step = step_counter();
  std::mutex mutex = {};
  std::vector<std::pair<Variable, std::vector<Variable>>> slots = {};
};

Optimizer::Optimizer(std::shared_ptr<const Definition> definition, LearningRate learning_rate)
    : state_(new State{std::move(definition), std::move(learning_rate)}) {
  require(state_->definition != nullptr, "an optimiser needs a definition");
}

Operation Optimizer::minimize(const GradientTape& tape, const Tensor& loss) const {
  return minimize(tape, loss, tape.watched_variables());
}

Operation Optimizer::minimize(const GradientTape& tape, const Tensor& loss,
                              const std::vector<Variable>& variables) const {
  return apply_gradients(tape.gradients({loss}, variables), variables);
}

Operation Optimizer::apply_gradients(const std::vector<Gradient>& gradients,
                                     const std::vector<Variable>& variables) const {
  require(gradients.size() == variables.size(),
          "there must be one gradient for each of {} variables, got {}", variables.size(),
          gradients.size());
  const Tensor step = state_->step.read();
  const Tensor rate = state_->learning_rate(step);
  std::vector<Operation> updates;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Variable& variable = variables[i];
    if (!gradients[i].connected() || !variable.trainable()) continue;
    updates.push_back(state_->definition->apply(
        {variable, gradients[i], state_->slots_of(variable), step, cast(rate, variable.dtype())}));
  }
  require(!updates.empty(), "none of the {} variables is trainable and has a gradient",
          variables.size());
  updates.push_back(state_->step.assign(step + 1));
  return group(updates);
}

const Variable& Optimizer::step() const { return state_->step; }

std::vector<Variable> Optimizer::variables() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<Variable> all = {state_->step};
  for (const auto& [owner, owned] : state_->slots)
    all.insert(all.end(), owned.begin(), owned.end());
  return all;
}

Adam::Adam(const AdamOptions& options)
    : Optimizer(std::make_shared<AdamDefinition>(options), options.learning_rate) {}

}  // namespace rillet
