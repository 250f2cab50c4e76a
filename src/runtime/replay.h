#pragma once

#include <map>
#include <vector>

#include "graph/subgraph.h"

namespace rillet {

/// The outputs of some nodes, by id, which are then not applied.
using GivenOutputs = std::map<int, std::vector<Tensor>>;

/// Applies the ops of a flat subgraph to `arguments` one by one, as if the caller had written them:
/// they run or become nodes, and tapes see them. A result that is known to be dead is undefined.
std::vector<Tensor> replay(const Subgraph& flat, const std::vector<Tensor>& arguments,
                           const GivenOutputs& given = {});

/// A graph of one node, with a placeholder of each input's dtype. A broken rule is left to the run,
/// which can name the shapes.
Subgraph single_op(const std::string& op, std::span<const Tensor> inputs, const Attrs& attrs,
                   const std::string& name);

/// `flatten` for a function that names no resource of a session.
Subgraph flatten_alone(const Subgraph& subgraph);

}  // namespace rillet
