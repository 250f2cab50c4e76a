// Max pooling of int8 and uint8.
#pragma once

#include "ir/builder.h"

namespace rillet::cpu {

ir::Value byte_maxima(ir::Value x, const ir::Window& window, const Shape& shape);

}  // namespace rillet::cpu
