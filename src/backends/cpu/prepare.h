#pragma once

#include "ir/module.h"
#include "rillet/options.h"

namespace rillet::cpu {

/// Replaces products and pooling by routines, folds the scales, shifts, sums and clamps that
/// follow into their epilogues, and decomposes the forms of pads and reductions that have no
/// kernel.
ir::Module prepare(const ir::Module& module, const RuntimeOptions& options, int threads);

}  // namespace rillet::cpu
