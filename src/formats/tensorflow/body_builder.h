// Building the small functions that a new file needs.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graph/rewrite.h"

namespace rillet::formats {

/// Adds a placeholder with the type of `like`.
inline Output add_argument(Graph::Impl& graph, const TensorInfo& like) {
  const Attrs attrs = {{"dtype", like.type.dtype}, {"shape", like.type.shape}};
  Node& node = graph.add({.name = "argument", .op = "Placeholder", .attrs = attrs});
  node.outputs[0].held = like.held;
  return node.output();
}

struct BodyBuilder {
  Output argument(const TensorInfo& like) {
    return body.inputs.emplace_back(add_argument(*body.graph, like));
  }

  Output constant(const Array& value) const { return add_constant(*body.graph, "Const", value); }

  /// Returns the node's first output.
  Output add(const std::string& op, std::vector<Output> inputs, Attrs attrs = {}) const {
    return body.graph->add({op, op, std::move(inputs), {}, std::move(attrs)}).output();
  }

  /// Adds a node that runs even if no result needs it.
  Node& add_effect(const std::string& op, std::vector<Output> inputs, Attrs attrs = {}) {
    return *body.targets.emplace_back(add(op, std::move(inputs), std::move(attrs)).node);
  }

  Output cast(Output x, DType dtype) const {
    return x.info().type.dtype == dtype ? x : add("Cast", {x}, {{"DstT", dtype}});
  }

  /// Reads `x` if it is a variable's handle.
  Output value_of(Output x) const {
    if (x.info().type.dtype != DType::resource) return x;
    return add("ReadVariableOp", {x}, {{"dtype", x.info().held.value_or(Type()).dtype}});
  }

  FunctionRef finish(const char* name) {
    return std::make_shared<const FunctionDef>(name, std::move(body));
  }

  Subgraph body = {.graph = std::make_shared<Graph::Impl>(), .is_flat = true};
};

}  // namespace rillet::formats
