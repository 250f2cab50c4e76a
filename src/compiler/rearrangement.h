// Undoing work that only moves elements, such as the packing of a weight.
#pragma once

#include <span>

#include "ir/module.h"

namespace rillet::compiler {

/// Whether the module's results hold every element of its parameters, and otherwise only zeros.
/// The module has no dead code.
bool only_rearranges(const ir::Module& module);

/// Argument `index` of the run of such a module that gave `results`. It only copies elements.
Array recover_argument(const ir::Module& module, int index, std::span<const Array> results);

}  // namespace rillet::compiler
