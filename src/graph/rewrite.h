// Copying a flat subgraph with changes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "graph/resources.h"
#include "graph/subgraph.h"

namespace rillet {

Output add_constant(Graph::Impl& graph, const std::string& name, const Array& value);
/// Turns a node into another, whose outputs are the caller's to keep true.
void become(Node& node, const std::string& op, std::vector<Output> inputs, Attrs attrs);
std::vector<DType> dtypes_of(const std::vector<Output>& outputs);

/// A copy of all the nodes, each with its id.
std::shared_ptr<Graph::Impl> duplicate(const Graph::Impl& graph);
Subgraph duplicate(const Subgraph& subgraph);

/// May change a copy, whose inputs are in `graph` already, and add further inputs for it there.
using NodeEdit = std::function<void(Node& copy, const Node& original, Graph::Impl& graph)>;

/// Copies the nodes of `flat` into `graph`, with `arguments` for its inputs, and infers them anew.
Subgraph copy_into(Graph::Impl& graph, const Subgraph& flat, std::vector<Output> arguments,
                   const NodeEdit& edit);

/// The same into a new flat subgraph, whose inputs are like `inputs`.
Subgraph rewritten(const Subgraph& flat, const std::vector<Output>& inputs, const NodeEdit& edit);

/// The edit for a copy whose arguments are values where the original's were variables.
void read_values_for_variables(Node& copy, const Node& original, Graph::Impl& graph);

/// Replaces each variable by its present value. Throws if the subgraph changes one.
Subgraph variables_to_constants(const Subgraph& flat);

/// The variables that were made for constants, by the address of their elements.
using MadeVariables = std::map<const void*, std::shared_ptr<VariableState>>;
/// Replaces each floating constant that is no scalar by a variable.
Subgraph constants_to_variables(const Subgraph& flat, MadeVariables& made);

}  // namespace rillet
