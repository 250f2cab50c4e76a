#include "train/variables.h"

#include <utility>

#include "core/check.h"
#include "graph/handles.h"
#include "graph/resources.h"
#include "rillet/graph.h"

namespace rillet {
namespace {

thread_local const StoredWeights::Source* stored_weights = nullptr;

}  // namespace

StoredWeights::StoredWeights(Source source)
    : source_(std::move(source)), outer_(std::exchange(stored_weights, &source_)) {}
StoredWeights::~StoredWeights() { stored_weights = outer_; }
const StoredWeights::Source* StoredWeights::current() { return stored_weights; }

Variable empty_variable(const std::string& name, DType dtype, const Shape& shape) {
  return Variable::from_handle(to_tensor(
      Array::holding(DType::resource, std::make_shared<VariableState>(name, Type{dtype, shape}))));
}

Variable make_variable(const std::string& name, const Shape& shape,
                       const GetVariableOptions& options) {
  require(shape.is_fully_known(), "the variable '{}' needs a known shape, got {}", name, shape);
  require(options.initializer != nullptr, "the variable '{}' needs an initialiser", name);
  const EagerScope eager;
  const Tensor value = options.initializer(shape, options.dtype);
  require(value.dtype() == options.dtype && value.shape() == shape,
          "the variable '{}' is {}{}, but its initialiser gave {}{}", name, options.dtype, shape,
          value.dtype(), value.shape());
  return Variable(value, {.name = name, .trainable = options.trainable});
}

const void* identity_of(const Variable& variable) {
  return to_array(variable.handle()).item<Handle>().get();
}

bool contains(const std::vector<Variable>& variables, const Variable& variable) {
  return std::any_of(variables.begin(), variables.end(),
                     [&](const Variable& other) { return variable.is_same(other); });
}

std::vector<Variable> only_trainable(std::vector<Variable> variables) {
  std::erase_if(variables, [](const Variable& variable) { return !variable.trainable(); });
  return variables;
}

}  // namespace rillet
