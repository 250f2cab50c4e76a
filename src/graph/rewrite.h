// Copying a flat subgraph with changes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "graph/resources.h"
#include "graph/subgraph.h"

namespace rillet {

/// May change a copy, whose inputs are in `graph` already, and add further inputs for it there.
using NodeEdit = std::function<void(Node& copy, const Node& original, Graph::Impl& graph)>;

/// Copies the nodes of `flat` into `graph`, with `arguments` for its inputs, and infers them anew.
Subgraph copy_into(Graph::Impl& graph, const Subgraph& flat, std::vector<Output> arguments,
                   const NodeEdit& edit);

/// Replaces each variable by its present value. Throws if the subgraph changes one.
Subgraph variables_to_constants(const Subgraph& flat);

/// The variables that were made for constants, by the address of their elements.
using MadeVariables = std::map<const void*, std::shared_ptr<VariableState>>;
/// Replaces each floating constant that is no scalar by a variable.
Subgraph constants_to_variables(const Subgraph& flat, MadeVariables& made);

}  // namespace rillet
