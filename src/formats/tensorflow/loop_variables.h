#pragma once

#include "graph/subgraph.h"

namespace rillet::formats {

/// A copy of a flat subgraph in which a loop that holds further loops or branches takes the values
/// of the variables that it only reads. In the body of a loaded loop TensorFlow forgets a handle's
/// type, and then leaves what the inner loops add out of the variable's gradient.
Subgraph read_variables_before_loops(const Subgraph& flat);

}  // namespace rillet::formats
