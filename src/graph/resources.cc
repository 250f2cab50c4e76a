#include "graph/resources.h"

#include "compiler/hoisted_values.h"
#include "graph/node.h"
#include "graph/op_def.h"

namespace rillet {

VariableState::VariableState(std::string name, Type declared)
    : name_(std::move(name)), declared_(std::move(declared)) {}

bool VariableState::is_initialized() const {
  const std::lock_guard lock(mutex_);
  return value_.defined();
}

Array VariableState::read() const {
  const std::lock_guard lock(mutex_);
  if (!value_.defined()) fail_uninitialized();
  return value_;
}

Type VariableState::type() const {
  const std::lock_guard lock(mutex_);
  return value_.defined() ? value_.type() : declared_;
}

void VariableState::assign(Array value) {
  check_dtype(value.type());
  const std::lock_guard lock(mutex_);
  locked_assign(std::move(value));
}

void VariableState::locked_assign(Array value) {
  const uint64_t earlier = value_.stamp();
  value_ = value.is_owned() ? std::move(value) : value.clone();
  value_.restamp();
  compiler::retire_stamp(earlier);
}

std::shared_ptr<VariableState> VariableState::fork() const {
  auto copy = std::make_shared<VariableState>(name_, declared_);
  const std::lock_guard lock(mutex_);
  copy->value_ = value_;
  return copy;
}

void VariableState::check_dtype(const Type& assigned) const {
  require(assigned.dtype == declared_.dtype, "cannot assign {} to the variable '{}', which is {}",
          assigned, name_, declared_);
}

void VariableState::fail_uninitialized() const {
  fail(ErrorCode::failed_precondition,
       "the variable '{}' has no value yet: run its initialiser or restore a checkpoint", name_);
}

std::shared_ptr<VariableState> variable_in(const Array& value) {
  if (value.dtype() != DType::resource || value.size() != 1) return nullptr;
  return std::dynamic_pointer_cast<VariableState>(value.item<Handle>());
}

Handle ResourceStore::find_or_create(const std::string& key,
                                     const std::function<Handle()>& create) {
  const std::lock_guard lock(mutex_);
  Handle& resource = resources_[key];
  if (resource == nullptr) resource = create();
  return resource;
}

Handle ResourceStore::named_by(const Node& node) {
  const auto text = [&](std::string_view name) {
    const Attr* attr = node.find_attr(name);
    return attr == nullptr ? std::string() : attr->as_string();
  };
  // What TensorFlow 2 writes as the shared name of a resource that shares nothing.
  constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  try {
    const std::string shared = text("shared_name");
    const std::string& name = shared.empty() || shared == kAnonymous ? node.name : shared;
    // The prefix keeps a model's names apart from the keys of the runtime's own state.
    return find_or_create("named " + text("container") + ":" + name,
                          [&] { return node.def->resource(node); });
  } catch (const Error& error) {
    rethrow_at(node, error);
  }
}

}  // namespace rillet
