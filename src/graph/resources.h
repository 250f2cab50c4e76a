// State that outlives a run.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <unordered_map>

#include "core/array.h"
#include "core/mutex.h"

namespace rillet {

struct Node;

/// What a variable's handle points to.
class VariableState : public HostObject {
 public:
  static constexpr const char* kDescription = "a variable";

  /// The shape in `declared` may be partly unknown.
  VariableState(std::string name, Type declared);

  const std::string& name() const { return name_; }
  const Type& declared() const { return declared_; }

  bool is_initialized() const;
  /// A snapshot. Throws if nothing has been assigned yet.
  Array read() const;
  /// The type of the value, or the declared one if there is none.
  Type type() const;
  /// Throws unless `value` has the declared dtype. Wrapped memory is copied.
  void assign(Array value);

  /// A plan that updates the variable holds this from its read to its write.
  Mutex& mutex() const { return mutex_; }
  /// With `mutex` held: the value, which is undefined until the first assignment.
  const Array& locked_value() const { return value_; }
  void locked_assign(Array value);
  void locked_reset() { value_ = {}; }
  /// Another variable that starts with this one's present value, and shares the work cached on it.
  std::shared_ptr<VariableState> fork() const;

  /// Throws unless a value of this type may be assigned.
  void check_dtype(const Type& assigned) const;
  [[noreturn]] void fail_uninitialized() const;

  std::atomic<bool> trainable = true;
  /// Whether its file calls the dtype quantised, such as quint8 for uint8. A save keeps that.
  bool is_quantized = false;

 private:
  std::string name_;
  Type declared_;
  mutable Mutex mutex_;
  Array value_;
};

/// The variable that `value` is a handle to, or null.
std::shared_ptr<VariableState> variable_in(const Array& value);

/// A session's variables, tables and other resources, by name.
class ResourceStore {
 public:
  Handle find_or_create(const std::string& key, const std::function<Handle()>& create);
  /// The resource that a node names, whose op has `OpDef::resource`.
  Handle named_by(const Node& node);

 private:
  Mutex mutex_;
  std::unordered_map<std::string, Handle> resources_;
};

}  // namespace rillet
