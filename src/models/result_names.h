// Letting the result of a file's layer or operator be fetched and fed by its name there.
#pragma once

#include <string>

#include "graph/handles.h"
#include "rillet/graph.h"
#include "rillet/operation.h"

namespace rillet::formats {

/// The node that computes `x` gets the name, if it is one that was made in a `NameScope` of that
/// name for the purpose. Otherwise a new node does, which flattening keeps, and which TensorFlow
/// has only for numbers.
inline Tensor name_result(const Tensor& x, const std::string& name, bool has_named_parts = false) {
  if (!x.is_symbolic() || holds_objects(x.dtype())) return x;
  const Node& node = *x.impl().output.node;
  const bool is_own = !has_named_parts && node.outputs.size() == 1 && !node.inputs.empty() &&
                      ("/" + node.name).find("/" + name + "/") != std::string::npos;
  return named(is_own ? x : call("Snapshot", {x}), name);
}

}  // namespace rillet::formats
