#include "rillet/layer.h"

#include <optional>

#include "core/check.h"
#include "core/mutex.h"
#include "core/unique_names.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "train/layer_parts.h"
#include "train/variables.h"

namespace rillet {
namespace {

class Stateless : public Layer::Definition {
 public:
  explicit Stateless(LayerFunction function)
      : Definition("function"), function_(std::move(function)) {}

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    return function_(x, options);
  }

 private:
  LayerFunction function_;
};

/// The names of the layers that this thread's outermost call of a layer has reached. Counting in
/// a call, and not in the process, gives a model the same names however often it is constructed.
class NamesInCall {
 public:
  NamesInCall() { ++depth_; }
  NamesInCall(const NamesInCall&) = delete;
  NamesInCall& operator=(const NamesInCall&) = delete;
  ~NamesInCall() {
    if (--depth_ == 0) taken_ = {};
  }

  void note(const std::string& name) const { taken_.reserve(name); }
  std::string claim(const std::string& wanted) const { return taken_.claim(wanted); }

 private:
  static inline thread_local int depth_ = 0;
  static inline thread_local UniqueNames taken_;
};

}  // namespace

Layer::Definition::Definition(std::string name) : name_(std::move(name)) {}
Layer::Definition::~Definition() = default;
void Layer::Definition::build(DType /*dtype*/, const Shape& /*input*/) {}

std::vector<Variable> Layer::Definition::variables() const {
  std::vector<Variable> all = variables_;
  for (const Layer& layer : layers_) {
    for (const Variable& variable : layer.variables()) all.push_back(variable);
  }
  return all;
}

Variable Layer::Definition::add(std::string_view role, DType dtype, const Shape& shape,
                                const Initializer& initializer, bool trainable) {
  if (const StoredWeights::Source* stored = StoredWeights::current())
    return variables_.emplace_back((*stored)(role, dtype, shape, trainable));
  const auto make = [&](const std::string& name, const GetVariableOptions& options) {
    return VariableScope::current() != nullptr ? get_variable(name, shape, options)
                                               : make_variable(name, shape, options);
  };
  return variables_.emplace_back(
      make(fmt::format("{}/{}", name_, role),
           {.dtype = dtype, .initializer = initializer, .trainable = trainable}));
}

Variable Layer::Definition::add_weight(std::string_view role, DType dtype, const Shape& shape,
                                       const Initializer& initializer) {
  require(is_floating(dtype), "the layer '{}' needs a floating input, got {}", name_, dtype);
  weights_dtype_ = dtype;
  return add(role, dtype, shape, initializer, true);
}

Tensor Layer::Definition::read(const Variable& weight) const {
  const bool fits = weights_dtype_ == DType::invalid || weight.dtype() == weights_dtype_;
  return fits ? weight.read() : cast(weight, weights_dtype_);
}

Variable Layer::Definition::add_state(std::string_view role, DType dtype, const Shape& shape,
                                      const Initializer& initializer) {
  return state_.emplace_back(add(role, dtype, shape, initializer, false));
}

Layer Layer::Definition::add_layer(Layer layer) { return layers_.emplace_back(std::move(layer)); }

int64_t Layer::Definition::known_size(const Shape& input, int64_t axis) const {
  require(input.rank() >= 2 && input.dim(axis) != kUnknownDim,
          "the layer '{}' needs a batch of inputs with a known size along axis {}, got {}", name_,
          axis, input);
  return input.dim(axis);
}

bool Layer::Definition::is_state(const Variable& variable) const {
  return contains(state_, variable) ||
         std::any_of(layers_.begin(), layers_.end(),
                     [&](const Layer& layer) { return layer.definition().is_state(variable); });
}

void Layer::Definition::note_frozen(bool frozen) {
  was_frozen_ = frozen;
  for (const Layer& layer : layers_) layer.definition().note_frozen(frozen);
}

struct Layer::State {
  std::shared_ptr<Definition> definition;
  Mutex mutex;
  bool built = false;
};

Layer::Layer(std::shared_ptr<Definition> definition) : state_(std::make_shared<State>()) {
  require(definition != nullptr, "a layer needs a definition");
  state_->definition = std::move(definition);
}

Layer Layer::from_function(std::function<Tensor(const Tensor&)> function) {
  return layer_of([function = std::move(function)](
                      const Tensor& x, const CallOptions& /*options*/) { return function(x); });
}

Layer layer_of(LayerFunction function) {
  return Layer(std::make_shared<Stateless>(std::move(function)));
}

Layer::Definition& Layer::definition() const { return *state_->definition; }

void Layer::enter(const std::function<void()>& build, const std::function<void()>& call) const {
  Definition& self = definition();
  const NamesInCall names;
  if (const std::lock_guard lock(state_->mutex); state_->built) {
    names.note(self.name_);
  } else {
    const EagerScope eager;
    const std::vector<Variable> earlier = self.variables_;
    self.name_ = names.claim(self.name_);
    try {
      build();
    } catch (...) {
      self.variables_ = earlier;  // So that a call with a better input starts afresh.
      throw;
    }
    state_->built = true;
  }
  std::optional<NameScope> scope;
  const bool is_named_outside = StoredWeights::current() != nullptr;
  if (building_graph() && !self.variables_.empty() && !is_named_outside) scope.emplace(self.name_);
  call();
}

Tensor Layer::operator()(const Operand& x, const CallOptions& options) const {
  Tensor y;
  enter([&] { definition().build(x.dtype(), x.shape()); },
        [&] { y = definition().call(x.tensor(), options); });
  return y;
}

void Layer::build(DType dtype, const Shape& input) const {
  const EagerScope outside_any_trace;
  const Graph scratch;
  const GraphScope scope(scratch);
  (*this)(placeholder(dtype, input));
}

std::vector<Variable> Layer::variables() const {
  const std::lock_guard lock(state_->mutex);
  VariableSet distinct;
  for (const Variable& variable : definition().variables()) distinct.insert(variable);
  return distinct.in_order();
}

std::vector<Variable> Layer::trainable_variables() const { return only_trainable(variables()); }

void Layer::set_trainable(bool trainable) const {
  const std::vector<Variable> all = variables();
  const std::lock_guard lock(state_->mutex);
  require(state_->built || !all.empty(),
          "the layer '{}' has no weights until it is called or built", definition().name());
  for (const Variable& variable : all) {
    if (!definition().is_state(variable)) variable.set_trainable(trainable);
  }
  definition().note_frozen(!trainable);
}

}  // namespace rillet
