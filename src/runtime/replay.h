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

/// `flatten` for a function that names no resource of a session.
Subgraph flatten_alone(const Subgraph& subgraph);

}  // namespace rillet
