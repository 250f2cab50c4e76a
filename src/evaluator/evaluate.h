// The plain evaluator: the oracle for every fast kernel and compiler pass.
#pragma once

#include <span>
#include <vector>

#include "ir/module.h"

namespace rillet::reference {

/// Computes one instruction into `results`, which are already allocated: one array, or as many as
/// a call gives. Not for parameter, next_result or custom instructions.
void evaluate(const ir::Instruction& instruction, std::span<const Array> operands,
              std::span<Array> results);

/// The same, allocating the results.
std::vector<Array> evaluate(const ir::Instruction& instruction, std::span<const Array> operands);

/// Computes a module's results, one instruction at a time.
std::vector<Array> evaluate(const ir::Module& module, std::span<const Array> parameters);

}  // namespace rillet::reference
