// 3x3 convolutions by Winograd's method. Tiles of 2 by 2 outputs take 4/9 of the multiplications,
// and keep what a plain loop keeps. Tiles of 4 by 4 take a quarter, and do not.
#pragma once

#include "backends/cpu/vector/winograd.h"
#include "ir/builder.h"

namespace rillet::cpu {

/// Whether it applies to this convolution, and is faster than the direct way.
bool winograd_pays(WinogradTile tile, ir::Value filter, const ir::Convolution& geometry,
                   const Shape& output);
ir::Value winograd_convolution(WinogradTile tile, ir::Value x, ir::Value filter,
                               const ir::Window& window, const Shape& shape, int threads);

/// The same for the gradient of the filter, with tiles of 4 by 4.
bool winograd_pays_for_filter_gradient(const Type& input, const ir::Convolution& geometry,
                                       const Shape& output);
/// The result is flat.
ir::Value winograd_filter_gradient(ir::Value x, ir::Value gradient, const ir::Window& window,
                                   int threads);

}  // namespace rillet::cpu
