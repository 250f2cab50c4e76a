// The public handles: Tensor, NamedTensors, Operation and Graph.
#include "graph/handles.h"

#include <algorithm>

#include "core/names.h"
#include "graph/resources.h"
#include "rillet/named_tensors.h"

namespace rillet {

Tensor to_tensor(Array value) { return Tensor(std::make_shared<Tensor::Impl>(std::move(value))); }

Tensor to_tensor(Graph::Impl& graph, Output output) {
  return Tensor(std::make_shared<Tensor::Impl>(Array(), output, graph.shared_from_this()));
}

Operation to_operation(Graph::Impl& graph, Node& node) {
  auto impl = std::make_shared<Operation::Impl>(node.op, node.def, node.attrs);
  for (const Output& input : node.inputs) impl->inputs.push_back(to_tensor(graph, input));
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    impl->outputs.push_back(to_tensor(graph, node.output(i)));
  }
  impl->node = &node;
  impl->graph = graph.shared_from_this();
  return Operation(std::move(impl));
}

const Array& to_array(const Tensor& tensor) {
  if (tensor.is_symbolic()) {
    fail(ErrorCode::failed_precondition,
         "the tensor '{}' is symbolic, so it has no value until its graph runs", tensor.name());
  }
  return tensor.impl().value;
}

const Array* constant_value(const Tensor& tensor) {
  const Array& value =
      tensor.is_symbolic() ? tensor.impl().output.info().constant : tensor.impl().value;
  return value.defined() ? &value : nullptr;
}

TensorInfo info_of(const Array& value) {
  TensorInfo info{.type = value.type(), .constant = value};
  if (const auto variable = variable_in(value)) info.held = variable->declared();
  return info;
}

TensorInfo info_of(const Tensor& tensor) {
  return tensor.is_symbolic() ? tensor.impl().output.info() : info_of(tensor.impl().value);
}

Tensor Tensor::from_data(DType dtype, const Shape& shape, const void* data, size_t count) {
  require(shape.num_elements() == static_cast<int64_t>(count), "{} values do not fill the shape {}",
          count, shape);
  return to_tensor(Array::wrap({dtype, shape}, data).clone());
}

Tensor Tensor::wrap(DType dtype, const void* data, const Shape& shape,
                    std::shared_ptr<const void> owner) {
  return to_tensor(Array::wrap({dtype, shape}, data, std::move(owner)));
}

const Tensor::Impl& Tensor::impl() const {
  require(impl_ != nullptr, "the tensor is not defined");
  return *impl_;
}

bool Tensor::is_symbolic() const { return impl().graph != nullptr; }

std::string Tensor::name() const { return is_symbolic() ? impl_->output.name() : ""; }

DType Tensor::dtype() const {
  return is_symbolic() ? impl_->output.info().type.dtype : impl_->value.dtype();
}

const Shape& Tensor::shape() const {
  return is_symbolic() ? impl_->output.info().type.shape : impl_->value.shape();
}

const void* Tensor::data(DType expected) const {
  const Array& value = to_array(*this);
  require(value.dtype() == expected, "cannot read the elements of {} as {}", value.type(),
          expected);
  return value.raw();
}

const void* Tensor::only_element(DType expected) const {
  const Array& value = to_array(*this);
  require(value.size() == 1, "item needs a tensor of one element, got {}", value.type());
  return data(expected);
}

const Tensor& NamedTensors::at(std::string_view name) const {
  return find_named(*this, name, "tensor");
}

const std::string& Operation::op() const { return impl_->op; }
std::string Operation::name() const { return impl_->node != nullptr ? impl_->node->name : ""; }
std::string Operation::device() const { return impl_->node != nullptr ? impl_->node->device : ""; }
const Attrs& Operation::attrs() const { return impl_->attrs; }
std::vector<Tensor> Operation::inputs() const { return impl_->inputs; }
std::vector<Tensor> Operation::outputs() const { return impl_->outputs; }

Tensor Operation::output(int index) const {
  require(index >= 0 && index < std::ssize(impl_->outputs), "{} has no output {}: it has {}", op(),
          index, impl_->outputs.size());
  return impl_->outputs[index];
}

Graph::Graph() : impl_(std::make_shared<Impl>()) {}

Tensor Graph::tensor(std::string_view name) const { return to_tensor(*impl_, impl_->output(name)); }

Operation Graph::operation(std::string_view name) const {
  return to_operation(*impl_, impl_->node(name));
}

bool Graph::contains(std::string_view name) const { return impl_->find(name) != nullptr; }

std::vector<Operation> Graph::operations() const {
  std::vector<Operation> all;
  for (Node& node : impl_->nodes) all.push_back(to_operation(*impl_, node));
  return all;
}

}  // namespace rillet
