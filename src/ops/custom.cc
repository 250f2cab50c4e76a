// Ops that users register.
#include <mutex>
#include <set>

#include "core/system.h"
#include "ops/common.h"
#include "rillet/custom_op.h"

namespace rillet {
namespace {

Attrs attrs_with_defaults(const Node& node) {
  Attrs attrs = node.def->attrs;
  for (const auto& [name, value] : node.attrs) attrs.set(name, value);
  return attrs;
}

void apply_shapes(const CustomOp& custom, Inference& op) {
  std::vector<Shape> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(op.shape(i));
  const std::vector<Shape> shapes = custom.shapes(inputs, attrs_with_defaults(op.node()));
  require(std::ssize(shapes) == op.num_outputs(), "the op gave {} shapes for {} outputs",
          shapes.size(), op.num_outputs());
  for (int i = 0; i < op.num_outputs(); ++i) op.set_shape(i, shapes[i]);
}

void apply_compute(const CustomOp& custom, Execution& op) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(to_tensor(op.input(i)));
  const EagerScope now;
  const std::vector<Tensor> outputs = custom.compute(inputs, attrs_with_defaults(op.node()));
  require(std::ssize(outputs) == op.num_outputs(), "the op gave {} results for {} outputs",
          outputs.size(), op.num_outputs());
  for (int i = 0; i < op.num_outputs(); ++i) {
    const Array& value = to_array(outputs[i]);
    const Type& expected = op.output_type(i);
    require(value.dtype() == expected.dtype && value.shape().is_compatible_with(expected.shape),
            "output {} must be {}, got {}", i, expected, value.type());
    op.set_output(i, value);
  }
}

void apply_gradient(const CustomOp& custom, Backprop& op) {
  std::vector<Tensor> upstream;
  for (int i = 0; i < op.num_outputs(); ++i) upstream.push_back(op.upstream(i));
  std::vector<Gradient> gradients = custom.gradient(op.operation(), upstream);
  require(std::ssize(gradients) == op.num_inputs(), "the op gave {} gradients for {} inputs",
          gradients.size(), op.num_inputs());
  op.results() = std::move(gradients);
}

}  // namespace

void register_op(const CustomOp& op) {
  require(!op.name.empty() && op.compute != nullptr,
          "a custom op needs a name and a compute function");
  OpDef def{.name = op.name, .signature = op.signature, .attrs = op.attrs, .stateful = op.stateful};
  def.run = std::bind_front(apply_compute, op);
  if (op.shapes) def.shape = std::bind_front(apply_shapes, op);
  if (op.gradient) def.gradient = std::bind_front(apply_gradient, op);
  OpRegistry(kCustomFamily).add(std::move(def));
}

void load_plugin(const std::string& path) {
  static std::mutex mutex;
  static std::set<void*> loaded;
  void* const entry = system::load_symbol(path, "rillet_register_ops");
  const std::lock_guard lock(mutex);
  if (loaded.contains(entry)) return;
  reinterpret_cast<void (*)()>(entry)();
  loaded.insert(entry);
}

}  // namespace rillet
