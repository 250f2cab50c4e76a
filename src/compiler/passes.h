// Rewrites of a module that keep its parameters, results and effects.
#pragma once

#include <functional>

#include "ir/builder.h"

namespace rillet::compiler {

/// Given an instruction whose operands are already in `builder`, adds what computes it.
using Rewriter = std::function<ir::Value(ir::Builder& builder, ir::Instruction instruction,
                                         ir::ValueId original)>;

/// Builds a new module by passing each instruction to `rewriter`, and removes dead code.
/// Parameters and host calls are copied without asking.
ir::Module rewrite(const ir::Module& module, const Rewriter& rewriter);

/// Drops what no result or effect needs. Parameters keep their numbers.
ir::Module remove_dead_code(ir::Module module);

/// Folds small constants, merges equal instructions and applies algebraic identities.
/// Afterwards, arithmetic on broadcasts happens before the broadcast, so that a fill stays a
/// broadcast scalar, and padding with zeros is part of the convolution that reads it.
ir::Module simplify(const ir::Module& module);

}  // namespace rillet::compiler
