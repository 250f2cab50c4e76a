#pragma once

#include <memory>

#include "compiler/target.h"

namespace rillet::reference {

/// A step that runs one instruction on the evaluator, and so works for every dtype. The other back
/// ends use it for host calls, and for whatever they have no kernel for.
compiler::Step step_for(const ir::Module& module, ir::ValueId id);

/// Runs every instruction as such a step.
std::unique_ptr<compiler::Target> make_target();

}  // namespace rillet::reference
