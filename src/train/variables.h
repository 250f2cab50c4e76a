// What layers, optimisers and variable stores share.
#pragma once

#include <unordered_set>

#include "rillet/variable_scope.h"

namespace rillet {

/// The name of the slot in which an optimiser keeps a 16-bit variable as float32.
inline constexpr const char* kMasterCopySlot = "float32";

/// A variable that is in no store. Its value is computed now, even while a graph is being built.
Variable make_variable(const std::string& name, const Shape& shape,
                       const GetVariableOptions& options);

/// Equal for handles to one variable, to key a map with.
const void* identity_of(const Variable& variable);

/// Distinct variables, in the order in which they first came.
class VariableSet {
 public:
  void insert(const Variable& variable) {
    if (seen_.insert(identity_of(variable)).second) in_order_.push_back(variable);
  }
  const std::vector<Variable>& in_order() const { return in_order_; }

 private:
  std::unordered_set<const void*> seen_;
  std::vector<Variable> in_order_;
};

bool contains(const std::vector<Variable>& variables, const Variable& variable);
std::vector<Variable> only_trainable(std::vector<Variable> variables);

}  // namespace rillet
