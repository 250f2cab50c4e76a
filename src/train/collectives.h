// Exchanging arrays among the ranks of a job, in the background and in order.
#pragma once

#include "core/array.h"
#include "rillet/operation.h"

namespace rillet::distributed {

/// Overwrites `array`, which nobody else may share, with that of rank `root`.
void broadcast_array(int root, Array& array);

/// Rank 0's numbers or strings. Those of the others may have other sizes, but not another rank.
Array broadcast_value(const Array& own);

/// An op that begins to sum `x` over the ranks, and returns at once.
Operation start_sum(const Tensor& x);
/// An op that waits for that sum.
Tensor finish_sum(const Operation& start);

}  // namespace rillet::distributed
