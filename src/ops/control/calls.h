#pragma once

#include "runtime/backprop.h"

namespace rillet::ops {

/// The gradient rule of an op that `flatten` replaces. Only a graph that was loaded and is
/// differentiated as it stands still has such ops.
void inlined_gradient(Backprop& op);

}  // namespace rillet::ops
