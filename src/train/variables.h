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

/// While it lives, the layers that this thread builds get their variables from a file's importer.
class StoredWeights {
 public:
  /// `role` is such as "kernel". The dtype of the result may differ from the one asked for.
  using Source =
      std::function<Variable(std::string_view role, DType, const Shape&, bool trainable)>;

  explicit StoredWeights(Source source);
  StoredWeights(const StoredWeights&) = delete;
  StoredWeights& operator=(const StoredWeights&) = delete;
  ~StoredWeights();

  /// Null outside such a scope.
  static const Source* current();

 private:
  Source source_;
  const Source* outer_;
};

/// A variable that has no value until one is assigned.
Variable empty_variable(const std::string& name, DType dtype, const Shape& shape);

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
