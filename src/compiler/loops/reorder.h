#pragma once

#include "ir/builder.h"

namespace rillet::compiler {

/// Moves the other readers of what a scatter or a dynamic update changes ahead of it, where they
/// can be, so that it works in place.
ir::Module read_before_updating(const ir::Module& module);

}  // namespace rillet::compiler
