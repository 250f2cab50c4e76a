// For ops whose first input is a variable, as a handle or as a reference.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

Shape variable_shape(const Inference& op, int input = 0);

/// Replaces the variable's value by `updated(value)`, and passes a reference on to the output.
void update_variable(Lowering& op, const std::function<ir::Value(ir::Value)>& updated);

}  // namespace rillet::ops
