// Sums of int8 and uint8 over rows, as for the mean of each channel of an image.
#pragma once

#include "ir/builder.h"

namespace rillet::cpu {

/// Undefined unless `x` is widened bytes in int32, and the axes are neighbours ahead of a long row.
ir::Value byte_totals(ir::Value x, const Ints& axes, const Shape& shape);

}  // namespace rillet::cpu
