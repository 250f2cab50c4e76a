// Routines that slide a window over each channel by itself. All values are float32 or float64,
// and not empty. Padding may be negative.
#pragma once

#include "ir/builder.h"

namespace rillet::cpu {

/// By add or maximum.
ir::Value pool(ir::Value x, const ir::Pooling& pooling, const Shape& shape, int threads);
ir::Value scatter_to_maxima(ir::Value x, ir::Value source, const ir::Window& window, int threads);

/// The filter has one weight for each tap and channel.
ir::Value depthwise(ir::Value x, ir::Value filter, const ir::Window& window, const Shape& shape,
                    int threads);
/// The result is flat.
ir::Value depthwise_filter_gradient(ir::Value x, ir::Value gradient, const ir::Window& window,
                                    int threads);

}  // namespace rillet::cpu
