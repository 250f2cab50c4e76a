// Ops that users register.
#include <set>

#include "core/exceptions.h"
#include "core/mutex.h"
#include "core/system.h"
#include "ops/support/common.h"
#include "rillet/custom_op.h"
#include "runtime/lowering/lowering.h"
#include "runtime/replay.h"
#include "runtime/trace.h"

namespace rillet {

struct KernelBuffers::Impl {
  std::span<const Array> inputs;
  std::span<Array> outputs;
  const Attrs& attrs;
};

namespace {

template <class T>
T& buffer_at(std::span<T> buffers, int index, std::optional<DType> expected = {}) {
  require(index >= 0 && index < std::ssize(buffers), "the kernel asks for buffer {} of {}", index,
          buffers.size());
  const DType dtype = buffers[index].dtype();
  require(expected.value_or(dtype) == dtype, "the kernel takes {} for {}", buffers[index].type(),
          expected.value_or(dtype));
  return buffers[index];
}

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
  const std::vector<Tensor> outputs =
      (custom.compute ? custom.compute : custom.expand)(inputs, attrs_with_defaults(op.node()));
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

Subgraph trace_expansion(const CustomOp& custom, const OpContext& op) {
  Trace trace(Trace::Capture::symbolic);
  std::vector<Tensor> inputs;
  for (int i = 0; i < op.num_inputs(); ++i) inputs.push_back(trace.parameter({.type = op.type(i)}));
  const Traced traced = trace.finish(custom.expand(inputs, attrs_with_defaults(op.node())));
  require(traced.captures.empty(), "the op's expansion uses the tensors of another graph");
  return traced.body;
}

void expanded_shapes(const CustomOp& custom, Inference& op) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (!op.shape(i).is_fully_known()) return;  // The expansion may rely on them.
  }
  const Subgraph body = trace_expansion(custom, op);
  for (int i = 0; i < std::min<int64_t>(op.num_outputs(), std::ssize(body.outputs)); ++i)
    op.set_shape(i, body.outputs[i].info().type.shape);
}

void lower_expansion(const CustomOp& custom, Lowering& op) {
  const auto function =
      std::make_shared<const FunctionDef>(custom.name, flatten_alone(trace_expansion(custom, op)));
  const std::vector<ir::Value> outputs = LoweringScope::of(op).apply(function, op.inputs());
  require(std::ssize(outputs) == op.num_outputs(), "the op gave {} results for {} outputs",
          outputs.size(), op.num_outputs());
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, outputs[i]);
}

void expanded_gradient(const CustomOp& custom, Backprop& op) {
  Attrs attrs = custom.attrs;
  for (const auto& [name, value] : op.operation().attrs()) attrs.set(name, value);
  ops::differentiate_again(
      op, [&](const std::vector<Tensor>& inputs) { return custom.expand(inputs, attrs); });
}

void lower_kernel(const CustomOp& custom, Lowering& op) {
  const auto run = [kernel = custom.kernel, attrs = attrs_with_defaults(op.node())](
                       std::span<const Array> inputs, std::span<Array> outputs) {
    try {
      kernel(KernelBuffers({inputs, outputs, attrs}));
    } catch (...) {
      throw current_error();
    }
  };
  ir::HostCall call{
      .name = custom.name, .function = run, .has_effect = custom.stateful, .may_allocate = false};
  for (int i = 0; i < op.num_outputs(); ++i) {
    require(op.output_shape(i).is_fully_known(),
            "a kernel needs the whole shape of output {}, got {}", i, op.output_shape(i));
    call.results.push_back(op.output_type(i));
  }
  const std::vector<ir::Value> outputs = op.builder().host_call(std::move(call), op.inputs());
  for (int i = 0; i < op.num_outputs(); ++i) op.set_output(i, outputs[i]);
}

}  // namespace

DType KernelBuffers::input_dtype(int index) const { return buffer_at(impl_.inputs, index).dtype(); }
const Shape& KernelBuffers::input_shape(int index) const {
  return buffer_at(impl_.inputs, index).shape();
}
const Shape& KernelBuffers::output_shape(int index) const {
  return buffer_at(impl_.outputs, index).shape();
}
const Attrs& KernelBuffers::attrs() const { return impl_.attrs; }

const void* KernelBuffers::input_data(int index, DType expected) const {
  return buffer_at(impl_.inputs, index, expected).raw();
}

void* KernelBuffers::output_data(int index, DType expected) const {
  return buffer_at(impl_.outputs, index, expected).mutable_raw();
}

void register_op(const CustomOp& op) {
  const int bodies = (op.compute ? 1 : 0) + (op.expand ? 1 : 0) + (op.kernel ? 1 : 0);
  require(!op.name.empty() && bodies == 1,
          "a custom op needs a name, and one of compute, expand and kernel");
  require(!op.kernel || op.shapes, "the op {} has a kernel, so it needs shapes", op.name);
  OpDef def{.name = op.name, .signature = op.signature, .attrs = op.attrs, .stateful = op.stateful};
  if (op.kernel) def.lower = std::bind_front(lower_kernel, op);
  if (!op.kernel) def.run = std::bind_front(apply_compute, op);
  if (op.expand) def.lower = std::bind_front(lower_expansion, op);
  if (op.expand && !op.stateful) {
    def.shape = std::bind_front(expanded_shapes, op);
    def.gradient = std::bind_front(expanded_gradient, op);
  }
  if (op.shapes) def.shape = std::bind_front(apply_shapes, op);
  if (op.gradient) def.gradient = std::bind_front(apply_gradient, op);
  OpRegistry(kCustomFamily).add(std::move(def));
}

void load_plugin(const std::string& path) {
  static Mutex mutex;
  static std::set<void*> loaded;
  void* const entry = system::load_symbol(path, "rillet_register_ops");
  const std::lock_guard lock(mutex);
  if (loaded.contains(entry)) return;
  reinterpret_cast<void (*)()>(entry)();
  loaded.insert(entry);
}

}  // namespace rillet
