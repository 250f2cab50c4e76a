#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// Lowers a While to the `while` primitive. One whose shapes change is left to the host kernel, or
/// in a prepared call is unrolled.
void lower_loop(Lowering& op);

}  // namespace rillet::ops
