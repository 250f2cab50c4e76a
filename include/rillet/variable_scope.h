// Variables that are found by name, as in TensorFlow 1, but in a store that you own.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rillet/initializers.h"
#include "rillet/variable.h"

namespace rillet {

/// What `get_variable` does about a name.
enum class Reuse {
  no,         ///< Makes the variable. It is an error if there is one.
  yes,        ///< Finds the variable. It is an error if there is none.
  automatic,  ///< Finds it or makes it, which suits a function that may be traced again.
};

struct GetVariableOptions {
  DType dtype = DType::float32;
  Initializer initializer = initializers::glorot_uniform();
  bool trainable = true;
  /// The collections of the store that a new variable joins.
  std::vector<std::string> collections = {};
};

/// The variable "scope/name" in the store of this thread's innermost `VariableScope`.
/// One that is reused must have this shape and dtype.
RILLET_API Variable get_variable(std::string_view name, const Shape& shape,
                                 const GetVariableOptions& options = {});

/// Variables by name, and named lists of them. Copies refer to the same store.
class RILLET_API VariableStore {
 public:
  VariableStore();

  /// The error for an unknown name lists the valid ones.
  Variable at(std::string_view name) const;
  /// In order of creation: all of them, or those inside a scope such as "encoder/layer1".
  std::vector<Variable> variables(std::string_view scope = {}) const;
  std::vector<Variable> trainable_variables(std::string_view scope = {}) const;

  /// A collection holds each variable once, and is empty until something is added.
  void add_to_collection(std::string_view name, const Variable& variable) const;
  std::vector<Variable> collection(std::string_view name) const;

  /// The int64 scalar "global_step", which starts at 0 when it is first asked for. An optimiser
  /// that is given it as its `step` advances it.
  Variable global_step() const;

 private:
  struct State;
  friend Variable get_variable(std::string_view, const Shape&, const GetVariableOptions&);

  std::shared_ptr<State> state_;
};

struct VariableScopeOptions {
  /// By default that of the enclosing scope, or `Reuse::no` for a scope that names its store.
  std::optional<Reuse> reuse = {};
};

/// While it lives, `get_variable` and layers that are built on this thread keep their variables in
/// a store, under "name/".
class RILLET_API VariableScope {
 public:
  /// Starts from the top of `store`.
  explicit VariableScope(VariableStore store, std::string_view name = {},
                         const VariableScopeOptions& options = {});
  /// Nests in the innermost scope.
  explicit VariableScope(std::string_view name, const VariableScopeOptions& options = {});
  VariableScope(const VariableScope&) = delete;
  VariableScope& operator=(const VariableScope&) = delete;
  ~VariableScope();

  /// This thread's innermost scope, or null.
  static const VariableScope* current();

  const VariableStore& store() const { return store_; }
  /// The whole path, such as "encoder/layer1".
  const std::string& name() const { return name_; }
  Reuse reuse() const { return reuse_; }

 private:
  VariableStore store_;
  std::string name_;
  Reuse reuse_;
  const VariableScope* outer_;
};

}  // namespace rillet
