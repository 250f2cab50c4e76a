#pragma once

#include "ir/module.h"

namespace rillet::compiler {

/// Repeats cheap arithmetic on one large value, such as `x - mean`, for readers that cannot share
/// its fusion. They then read x again, and the result is never stored. Run it just before fusion:
/// `simplify` would undo it.
ir::Module recompute_cheap_values(ir::Module module);

}  // namespace rillet::compiler
