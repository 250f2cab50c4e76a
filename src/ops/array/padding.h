// The rules of MirrorPad, for ops that include it. They read the attribute `mode`, and the widths
// in the input with the number `paddings`.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

Shape mirror_padded_shape(Inference& op, const Shape& input, int paddings);
ir::Value mirror_padded(Lowering& op, ir::Value x, int paddings);

}  // namespace rillet::ops
