#include "rillet/variable.h"

#include "graph/handles.h"
#include "runtime/build_state.h"
#include "runtime/devices.h"
#include "runtime/executable.h"
#include "runtime/tapes.h"
#include "runtime/trace.h"

namespace rillet {
namespace {

std::shared_ptr<VariableState> state_of(const Tensor& handle) {
  return to_array(handle).object<VariableState>();
}

Array initial_value(const Tensor& initial, const std::string& name) {
  if (const Array* known = constant_value(initial)) return *known;
  // One store for all initialisers, so that equal random nodes of two graphs draw differently.
  static const auto kResources = std::make_shared<ResourceStore>();
  const Tensor::Impl& impl = initial.impl();
  try {
    return Executable({impl.graph, {}, {impl.output}}, kResources, default_device()).run({}).at(0);
  } catch (const Error& error) {
    fail(error.code(), "cannot compute the initial value of the variable '{}': {}", name,
         error.what());
  }
}

}  // namespace

Variable::Variable(const Operand& initial, const VariableOptions& options) {
  const std::string name = build_state().name_prefix + options.name;
  Array value = initial_value(initial.tensor(), name);
  auto state = std::make_shared<VariableState>(name, value.type());
  state->assign(std::move(value));
  state->trainable = options.trainable;
  handle_ = to_tensor(Array::holding(DType::resource, std::move(state)));
}

Variable Variable::from_handle(Tensor handle) {
  state_of(handle);  // Refuses anything else.
  Variable variable;
  variable.handle_ = std::move(handle);
  return variable;
}

const std::string& Variable::name() const { return state_of(handle_)->name(); }
DType Variable::dtype() const { return state_of(handle_)->declared().dtype; }
Shape Variable::shape() const { return state_of(handle_)->type().shape; }
bool Variable::trainable() const { return is_trainable(state_of(handle_)); }
void Variable::set_trainable(bool trainable) const { state_of(handle_)->trainable = trainable; }
bool Variable::is_same(const Variable& other) const {
  return state_of(handle_) == state_of(other.handle_);
}

Tensor Variable::read() const {
  if (!building_graph() && !is_recording()) return to_tensor(state_of(handle_)->read());
  return call("ReadVariableOp", {handle_}, {{"dtype", dtype()}});
}

Operation Variable::assign(const Operand& value) const {
  return operation("AssignVariableOp", {handle_, value.tensor_like(dtype())});
}

Operation Variable::assign_add(const Operand& delta) const {
  return operation("AssignAddVariableOp", {handle_, delta.tensor_like(dtype())});
}

Operation Variable::assign_sub(const Operand& delta) const {
  return operation("AssignSubVariableOp", {handle_, delta.tensor_like(dtype())});
}

}  // namespace rillet
