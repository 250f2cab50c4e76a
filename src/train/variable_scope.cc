#include "rillet/variable_scope.h"

#include <map>
#include <utility>

#include "core/mutex.h"
#include "core/names.h"
#include "train/variables.h"

namespace rillet {
namespace {

thread_local const VariableScope* innermost_scope = nullptr;

const VariableScope& enclosing_scope(std::string_view name) {
  require(innermost_scope != nullptr, "'{}' needs an enclosing VariableScope that names a store",
          name);
  return *innermost_scope;
}

std::string path_of(std::string_view name) {
  const std::string& scope = enclosing_scope(name).name();
  return fmt::format("{}{}{}", scope, scope.empty() || name.empty() ? "" : "/", name);
}

}  // namespace

struct VariableStore::State {
  // Recursive, since an initialiser may ask for another variable.
  RecursiveMutex mutex;
  std::vector<Variable> in_order;
  std::map<std::string, Variable, std::less<>> by_name;
  std::map<std::string, VariableSet, std::less<>> collections;
};

VariableStore::VariableStore() : state_(std::make_shared<State>()) {}

Variable VariableStore::at(std::string_view name) const {
  const std::lock_guard lock(state_->mutex);
  return find_named(state_->by_name, name, "variable");
}

std::vector<Variable> VariableStore::variables(std::string_view scope) const {
  const std::string prefix = scope.empty() ? "" : fmt::format("{}/", scope);
  const std::lock_guard lock(state_->mutex);
  std::vector<Variable> inside = state_->in_order;
  std::erase_if(inside, [&](const Variable& one) { return !one.name().starts_with(prefix); });
  return inside;
}

std::vector<Variable> VariableStore::trainable_variables(std::string_view scope) const {
  return only_trainable(variables(scope));
}

void VariableStore::add_to_collection(std::string_view name, const Variable& variable) const {
  const std::lock_guard lock(state_->mutex);
  state_->collections[std::string(name)].insert(variable);
}

std::vector<Variable> VariableStore::collection(std::string_view name) const {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->collections.find(name);
  return found == state_->collections.end() ? std::vector<Variable>() : found->second.in_order();
}

Variable VariableStore::global_step() const {
  const VariableScope top(*this, {}, {.reuse = Reuse::automatic});
  return get_variable(
      "global_step", {},
      {.dtype = DType::int64, .initializer = initializers::zeros(), .trainable = false});
}

VariableScope::VariableScope(VariableStore store, std::string_view name,
                             const VariableScopeOptions& options)
    : store_(std::move(store)),
      name_(name),
      reuse_(options.reuse.value_or(Reuse::no)),
      outer_(std::exchange(innermost_scope, this)) {}

VariableScope::VariableScope(std::string_view name, const VariableScopeOptions& options)
    : VariableScope(enclosing_scope(name).store(), path_of(name),
                    {.reuse = options.reuse.value_or(enclosing_scope(name).reuse())}) {}

VariableScope::~VariableScope() { innermost_scope = outer_; }

const VariableScope* VariableScope::current() { return innermost_scope; }

Variable get_variable(std::string_view name, const Shape& shape,
                      const GetVariableOptions& options) {
  const VariableScope& scope = enclosing_scope(name);
  const std::string path = path_of(name);
  VariableStore::State& store = *scope.store().state_;
  const std::lock_guard lock(store.mutex);
  if (scope.reuse() == Reuse::yes || store.by_name.contains(path)) {
    require(scope.reuse() != Reuse::no,
            "the variable '{}' exists already: use another name, or a scope that reuses", path);
    Variable found = scope.store().at(path);
    require(found.dtype() == options.dtype && found.shape().is_compatible_with(shape),
            "the variable '{}' is {}{}, so it cannot be reused as {}{}", path, found.dtype(),
            found.shape(), options.dtype, shape);
    return found;
  }
  Variable made = make_variable(path, shape, options);
  store.in_order.push_back(made);
  store.by_name.emplace(path, made);
  for (const std::string& collection : options.collections)
    scope.store().add_to_collection(collection, made);
  return made;
}

}  // namespace rillet
