#pragma once

#include "ir/module.h"

namespace rillet::cpu {

/// Replaces products and pooling by routines, folds the scales, shifts, sums and clamps that
/// follow into their epilogues, and decomposes the forms of pads and reductions that have no
/// kernel.
ir::Module prepare(const ir::Module& module, int threads, bool winograd);

}  // namespace rillet::cpu
