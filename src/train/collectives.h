// Exchanging arrays among the ranks of a job, in the background and in order.
#pragma once

#include "core/array.h"
#include "rillet/operation.h"

namespace rillet::distributed {

/// Overwrites `array`, which nobody else may share, with that of rank `root`.
void broadcast_array(int root, Array& array);

/// An op that begins to sum `x` over the ranks, and returns at once.
Operation start_sum(const Tensor& x);
/// An op that waits for that sum.
Tensor finish_sum(const Operation& start);

}  // namespace rillet::distributed
