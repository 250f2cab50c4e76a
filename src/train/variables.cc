#include "train/variables.h"

#include "core/check.h"
#include "rillet/graph.h"

namespace rillet {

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

std::string claim_name(const std::string& name, std::set<std::string>& taken) {
  std::string free = name;
  for (int i = 1; !taken.insert(free).second; ++i) free = fmt::format("{}_{}", name, i);
  return free;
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
