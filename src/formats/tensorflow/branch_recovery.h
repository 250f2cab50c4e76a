#pragma once

#include "graph/subgraph.h"

namespace rillet::formats {

/// A copy of a flat subgraph with an If or a Case for what lies between each set of switches and
/// its merges, also inside loops. TensorFlow runs both forms, but differentiates only this one.
/// Switches stay where they do not nest as branches do, as in the gradient of a branch.
Subgraph recover_branches(const Subgraph& flat);

}  // namespace rillet::formats
