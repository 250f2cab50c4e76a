#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// The gradient rule of an op that `flatten` replaces. Only a graph that was loaded and is
/// differentiated as it stands still has such ops.
void inlined_gradient(Backprop& op);

/// Computes a node's outputs with other ops, from inputs whose shapes are unknown.
using Expansion =
    std::function<std::vector<Tensor>(const Node& node, const std::vector<Tensor>& inputs)>;

/// Completes an op that stands for others, whose lowerings and gradients then apply.
OpDef expanded_op(OpDef def, Expansion expansion);

}  // namespace rillet::ops
