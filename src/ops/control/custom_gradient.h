#pragma once

#include "runtime/backprop.h"

namespace rillet::ops {

/// The gradient rule of a node that carries its own function: see `GradientFunction`.
void apply_gradient_function(Backprop& op);

}  // namespace rillet::ops
