#pragma once

#include <vector>

#include "ops/support/common.h"

namespace rillet::ops {

/// The gradient of an op that only copies elements of the inputs `from` to the outputs `to`.
/// It runs the op again on the elements' numbers, to learn where each one went.
void moved_elements_gradient(Backprop& op, const std::vector<int>& from,
                             const std::vector<int>& to);

}  // namespace rillet::ops
