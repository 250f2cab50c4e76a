// Depthwise convolutions of bytes.
#pragma once

#include "backends/cpu/narrow/patterns.h"

namespace rillet::cpu {

/// The int32 sums. Both operands have a constant zero point.
ir::Value depthwise_bytes(const CentredBytes& x, const CentredBytes& filter,
                          const ir::Window& window, const Shape& shape, int threads);

}  // namespace rillet::cpu
