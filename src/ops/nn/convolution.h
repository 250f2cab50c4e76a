// The rules of Conv2D with the channels last, for ops that end in it. They read its attributes, and
// the filter in the input with the number `filter`.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

Shape conv2d_shape(Inference& op, const Shape& input, int filter);
void lower_conv2d(Lowering& op, ir::Value x, int filter);

}  // namespace rillet::ops
