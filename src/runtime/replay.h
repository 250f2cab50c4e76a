#pragma once

#include <vector>

#include "graph/subgraph.h"

namespace rillet {

/// Applies the ops of a flat subgraph to `arguments` one by one, as if the caller had written them:
/// they run or become nodes, and tapes see them. An eager result that is dead is undefined.
///
/// With a `gate`, which must be a node of the graph being built, the ops run only if that is alive.
std::vector<Tensor> replay(const Subgraph& flat, const std::vector<Tensor>& arguments,
                           Node* gate = nullptr);

/// A graph of one node, with a placeholder of each input's dtype. A broken rule is left to the run,
/// which can name the shapes.
Subgraph single_op(const std::string& op, std::span<const Tensor> inputs, const Attrs& attrs,
                   const std::string& name);

/// `flatten` for a function that names no resource of a session.
Subgraph flatten_alone(const Subgraph& subgraph);

}  // namespace rillet
