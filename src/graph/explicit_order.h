#pragma once

#include "graph/subgraph.h"

namespace rillet {

/// Rillet runs stateful nodes in the graph's order, but TensorFlow follows only edges. This copy of
/// a flat subgraph has the control edges that keep that order, and no others but those that make a
/// node dead. Its one target, if it has any effects, is never dead and comes after them all.
Subgraph with_explicit_order(const Subgraph& flat);

}  // namespace rillet
