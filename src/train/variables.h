// What layers, optimisers and variable stores share.
#pragma once

#include <set>

#include "rillet/variable_scope.h"

namespace rillet {

/// A variable that is in no store. Its value is computed now, even while a graph is being built.
Variable make_variable(const std::string& name, const Shape& shape,
                       const GetVariableOptions& options);

/// Adds to `taken`, and returns, the first of "name", "name_1", "name_2" and so on that it lacks.
std::string claim_name(const std::string& name, std::set<std::string>& taken);

bool contains(const std::vector<Variable>& variables, const Variable& variable);
std::vector<Variable> only_trainable(std::vector<Variable> variables);

}  // namespace rillet
