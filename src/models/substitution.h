// Finding one computation inside a flat subgraph, and putting another in its place.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "graph/resources.h"
#include "graph/subgraph.h"

namespace rillet::formats {

/// Whether two flat subgraphs compute their outputs by the same ops, constants and variables.
bool same_computation(const Subgraph& a, const Subgraph& b);

/// Whether `flat` computes, from any tensors, an output of `pattern` that depends on a variable.
bool contains_computation(const Subgraph& flat, const Subgraph& pattern);

/// Wherever it does, lets `replacement` compute those outputs from the same tensors, with its
/// effects in place of the pattern's. Both are flat, with inputs and outputs that correspond.
/// Returns whether there was such a place.
bool substitute(Subgraph& flat, const Subgraph& pattern, const Subgraph& replacement);

std::set<const HostObject*> variables_used_in(const Subgraph& flat);
/// The variables that a flat subgraph may assign, in its order.
std::vector<std::shared_ptr<VariableState>> assigned_in(const Subgraph& flat);

/// The tensor that a chain of Identity nodes passes on.
Output behind_identities(Output output);

}  // namespace rillet::formats
