#pragma once

#include "compiler/target.h"

namespace rillet::compiler {

/// Takes the regions of loops and branches through `simplify` and the target's `prepare`, and moves
/// out of them what need not be there, such as the packing of weights.
ir::Module optimize_regions(ir::Module module, const Target& target);

}  // namespace rillet::compiler
