// For ops that stand for a whole formula.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// Sets an output from a value that was computed in a wider dtype, so that it is rounded once.
inline void set_rounded_output(Lowering& op, int index, ir::Value value) {
  op.set_output(index, convert(value, op.output_dtype(index)));
}

/// Computes an op's leading outputs from its inputs with other ops.
using Formula = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// A gradient rule that differentiates `formula` in the op's place. It suits the `*Grad` ops,
/// whose own derivatives are long and seldom needed.
void differentiate_formula(Backprop& op, const Formula& formula);

}  // namespace rillet::ops
