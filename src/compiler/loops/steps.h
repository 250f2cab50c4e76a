#pragma once

#include "compiler/target.h"

namespace rillet::compiler {

/// The step of a `while` or `case`, whose regions the target schedules.
Step control_flow_step(const ir::Module& module, ir::ValueId id, const Target& target);

}  // namespace rillet::compiler
