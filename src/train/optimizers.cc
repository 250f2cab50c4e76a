// What all optimisers share: state, clipping and the order of a step.
#include "rillet/optimizers.h"

#include <unordered_map>

#include "core/array.h"
#include "core/mutex.h"
#include "core/unique_names.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "train/sparse_rows.h"
#include "train/variables.h"

namespace rillet {
namespace {

Variable step_counter(const std::optional<Variable>& given) {
  const EagerScope eager;
  if (!given) return Variable(int64_t{0}, {.name = "step", .trainable = false});
  require(given->dtype() == DType::int64 && given->shape().rank() == 0,
          "a step must be an int64 scalar, got {}{}", given->dtype(), given->shape());
  return *given;
}

bool is_differentiable(const Variable& variable) {
  return is_floating(variable.dtype()) || is_complex(variable.dtype());
}

/// In 16 bits a small step rounds to nothing, and so does one less Adam's 0.999.
DType step_dtype(const Variable& variable) {
  return is_half(variable.dtype()) ? DType::float32 : variable.dtype();
}

Gradient with_values(const Gradient& gradient, const Tensor& values) {
  return gradient.is_sparse() ? Gradient::sparse(gradient.indices(), values, gradient.dense_shape())
                              : Gradient(values);
}

/// Steps the float32 copy in the last slot, which holds the bits that the variable has no room for.
Operation apply_to_master_copy(const Optimizer::Definition& rule,
                               Optimizer::Definition::Update update) {
  const Variable& variable = update.original;
  const Variable master = update.variable = update.slots.back();
  update.slots.pop_back();
  // Somebody else may have assigned the variable.
  const Tensor is_current = cast(master, variable.dtype()) == variable.read();
  const ControlDependencies refreshed(
      std::vector{master.assign(where(is_current, master, cast(variable, master.dtype())))});
  const ControlDependencies stepped(std::vector{rule.apply(update)});
  return variable.assign(cast(master, variable.dtype()));
}

void check_fits(const Gradient& gradient, const Variable& variable) {
  const Tensor& values = gradient.values();
  Shape shape = values.shape();
  if (gradient.is_sparse()) shape = Shape{kUnknownDim}.concat(shape.slice(1, shape.rank()));
  require(values.dtype() == variable.dtype() && shape.is_compatible_with(variable.shape()),
          "the variable '{}' is {}{}, but its gradient is {}{}", variable.name(), variable.dtype(),
          variable.shape(), values.dtype(), shape);
}

void clip_gradients(std::vector<Gradient>& gradients, const OptimizerOptions& options) {
  if (!options.clip_value && !options.clip_norm && !options.global_clip_norm) return;
  std::vector<Tensor> clipped;
  for (Gradient& gradient : gradients) {
    gradient = merge_repeated_rows(gradient);
    Tensor values = gradient.values();
    if (options.clip_value) values = clip(values, -*options.clip_value, *options.clip_value);
    if (options.clip_norm) values = clip_by_norm(values, *options.clip_norm);
    clipped.push_back(values);
  }
  if (options.global_clip_norm) clipped = clip_by_global_norm(clipped, *options.global_clip_norm);
  for (size_t i = 0; i < gradients.size(); ++i)
    gradients[i] = with_values(gradients[i], clipped[i]);
}

}  // namespace

Optimizer::Definition::~Definition() = default;
std::vector<Optimizer::Definition::Slot> Optimizer::Definition::slots() const { return {}; }

struct Optimizer::State {
  std::vector<Variable> slots_of(const Variable& variable) {
    const std::lock_guard lock(mutex);
    if (const auto known = places.find(identity_of(variable)); known != places.end()) {
      return slots[known->second].second;
    }
    const std::string prefix = prefixes.claim(variable.name());
    const EagerScope eager;
    std::vector<Variable> made;
    std::vector<Definition::Slot> wanted = definition->slots();
    if (is_half(variable.dtype())) wanted.push_back({kMasterCopySlot});
    for (const auto& [name, value] : wanted) {
      made.push_back(Variable(alphas(variable.shape(), value, step_dtype(variable)),
                              {.name = fmt::format("{}/{}", prefix, name), .trainable = false}));
    }
    // Nothing may throw between listing the place and filling it.
    if (slots.size() == slots.capacity()) slots.reserve(2 * slots.size() + 1);
    places.emplace(identity_of(variable), slots.size());
    return slots.emplace_back(variable, std::move(made)).second;
  }

  std::shared_ptr<const Definition> definition;
  LearningRate learning_rate;
  OptimizerOptions options;
  Variable step = step_counter(options.step);
  Mutex mutex = {};
  std::vector<std::pair<Variable, std::vector<Variable>>> slots = {};
  std::unordered_map<const void*, size_t> places = {};  // Of each variable, in `slots`.
  UniqueNames prefixes = {};
};

Optimizer::Optimizer(std::shared_ptr<const Definition> definition, LearningRate learning_rate,
                     const OptimizerOptions& options)
    : state_(new State{std::move(definition), std::move(learning_rate), options}) {
  require(state_->definition != nullptr, "an optimiser needs a definition");
  for (const auto& limit : {options.clip_value, options.clip_norm, options.global_clip_norm}) {
    if (limit) require(*limit > 0, "a limit for clipping must be positive, got {}", *limit);
  }
}

Operation Optimizer::minimize(const GradientTape& tape, const Tensor& loss) const {
  return minimize(tape, loss, tape.watched_variables());
}

Operation Optimizer::minimize(const GradientTape& tape, const Tensor& loss,
                              const std::vector<Variable>& variables) const {
  VariableSet distinct;  // Two models' lists may share a layer, which takes only one step.
  for (const Variable& variable : variables) {
    if (is_differentiable(variable)) distinct.insert(variable);
  }
  return apply_gradients(tape.gradients({loss}, distinct.in_order()), distinct.in_order());
}

Operation Optimizer::apply_gradients(const std::vector<Gradient>& gradients,
                                     const std::vector<Variable>& variables) const {
  require(gradients.size() == variables.size(),
          "there must be one gradient for each of {} variables, got {}", variables.size(),
          gradients.size());
  std::vector<Variable> moving;
  std::vector<Gradient> slopes;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!gradients[i].connected() || !variables[i].trainable()) continue;
    check_fits(gradients[i], variables[i]);
    moving.push_back(variables[i]);
    slopes.push_back(
        with_values(gradients[i], cast(gradients[i].values(), step_dtype(variables[i]))));
  }
  require(!moving.empty(), "none of the {} variables is trainable and has a gradient",
          variables.size());
  clip_gradients(slopes, state_->options);

  const Tensor step = state_->step.read();
  const Tensor rate = state_->learning_rate(step);
  std::vector<Operation> updates;
  for (size_t i = 0; i < moving.size(); ++i) {
    const auto& factor = state_->options.rate_factor;
    const Tensor own_rate = factor ? rate * factor(moving[i]) : rate;
    const Definition::Update update = {moving[i],
                                       slopes[i],
                                       state_->slots_of(moving[i]),
                                       step,
                                       cast(own_rate, step_dtype(moving[i])),
                                       moving[i]};
    const Definition& rule = *state_->definition;
    updates.push_back(is_half(moving[i].dtype()) ? apply_to_master_copy(rule, update)
                                                 : rule.apply(update));
  }
  updates.push_back(state_->step.assign_add(1));
  return group(updates);
}

void Optimizer::build(const std::vector<Variable>& variables) const {
  for (const Variable& variable : variables) {
    if (variable.trainable() && is_differentiable(variable)) state_->slots_of(variable);
  }
}

std::vector<Variable> Optimizer::slots(const Variable& variable) const {
  return state_->slots_of(variable);
}

bool Optimizer::has_slots(const Variable& variable) const {
  const std::lock_guard lock(state_->mutex);
  const auto place = state_->places.find(identity_of(variable));
  return place != state_->places.end() && !state_->slots[place->second].second.empty();
}

std::vector<Variable> Optimizer::variables() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<Variable> all = {state_->step};
  for (const auto& [owner, owned] : state_->slots)
    all.insert(all.end(), owned.begin(), owned.end());
  return all;
}

const Variable& Optimizer::step() const { return state_->step; }
Tensor Optimizer::learning_rate() const { return state_->learning_rate(state_->step.read()); }

}  // namespace rillet
