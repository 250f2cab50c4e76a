// Between the public handles and what they refer to.
#pragma once

#include <memory>
#include <vector>

#include "graph/node.h"

namespace rillet {

/// Either `value` is defined, or `output` and `graph` are.
struct Tensor::Impl {
  Array value;
  Output output = {};
  std::shared_ptr<Graph::Impl> graph = {};
};

/// For an eager call `node` and `graph` are null.
struct Operation::Impl {
  std::string op;
  const OpDef* def = nullptr;
  Attrs attrs;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  Node* node = nullptr;
  std::shared_ptr<Graph::Impl> graph = {};
};

Tensor to_tensor(Array value);
Tensor to_tensor(Graph::Impl& graph, Output output);
Operation to_operation(Graph::Impl& graph, Node& node);

/// Throws if the tensor is symbolic.
const Array& to_array(const Tensor& tensor);
/// The value of an eager tensor, or of a symbolic one that is a known constant. Otherwise null.
const Array* constant_value(const Tensor& tensor);
/// What is known of an eager or symbolic tensor.
TensorInfo info_of(const Tensor& tensor);
TensorInfo info_of(const Array& value);

}  // namespace rillet
