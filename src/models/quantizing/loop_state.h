// Handing variables to a loop whose functions name them, which a saved function cannot do.
#pragma once

#include "graph/subgraph.h"

namespace rillet::quantizing {

/// Gives `loop`, which is about to join `graph`, these flat functions. Each variable that they hold
/// as a constant becomes a further part of its state.
void set_loop_functions(Node& loop, const Subgraph& condition, const Subgraph& body,
                        Graph::Impl& graph);

}  // namespace rillet::quantizing
