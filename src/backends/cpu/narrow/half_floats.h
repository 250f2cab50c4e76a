// Less work between the steps of a model in half precision, with the same bits.
#pragma once

#include "ir/module.h"

namespace rillet::cpu {

/// Each step on half floats widens its operands and rounds its result. This drops the roundings
/// that change nothing, as after a rectifier, and does the others ahead of any transposes, where
/// they join the fusion that made the value.
ir::Module keep_half_floats_wide(ir::Module module);

}  // namespace rillet::cpu
