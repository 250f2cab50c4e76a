// State that outlives a run.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <unordered_map>

#include "core/array.h"

namespace rillet {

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
  /// Throws unless `value` has the declared dtype. Wrapped memory is copied.
  void assign(Array value);

  /// A plan that updates the variable holds `mutex` from its read to its write.
  mutable std::mutex mutex;
  /// Guarded by `mutex`. Undefined until the first assignment.
  Array value;
  /// Changes with every assignment. No two variables ever share a version.
  std::atomic<uint64_t> version;
  /// Call with `mutex` held, after changing `value`.
  void mark_changed();

  std::atomic<bool> trainable = true;

 private:
  std::string name_;
  Type declared_;
};

/// A session's variables, tables and other resources, by name.
class ResourceStore {
 public:
  Handle find_or_create(const std::string& key, const std::function<Handle()>& create);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, Handle> resources_;
};

}  // namespace rillet
