// 3x3 convolutions by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.
#pragma once

#include "ir/builder.h"

namespace rillet::cpu {

/// Whether it applies to this convolution, and is faster than the direct way.
bool winograd_pays(const Type& input, const ir::Convolution& geometry, const Shape& output);
bool winograd_pays_for_filter_gradient(const Type& input, const ir::Convolution& geometry,
                                       const Shape& output);

ir::Value winograd_convolution(ir::Value x, ir::Value filter, const ir::Window& window,
                               const Shape& shape, int threads);
/// The result is flat.
ir::Value winograd_filter_gradient(ir::Value x, ir::Value gradient, const ir::Window& window,
                                   int threads);

}  // namespace rillet::cpu
