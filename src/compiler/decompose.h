// Writes the general forms of some primitives with simpler ones, so a back end needs few kernels.
// All values here have at least one element.
#pragma once

#include <functional>

#include "ir/builder.h"

namespace rillet::compiler {

/// The same as `ir::pad`, with slices for the negative edges.
ir::Value pad_without_cutting(ir::Value x, ir::Term filler, ir::Padding padding);

/// A reduction that keeps its axes, as one for each run of neighbouring axes.
ir::Value reduce_by_runs(ir::Value x, const ir::Reduction& reduction);

/// Adds a convolution with a result of the given shape. The window's padding may be negative.
using Convolver = std::function<ir::Value(ir::Value x, ir::Value filter,
                                          const ir::Convolution& geometry, const Shape& shape)>;

/// The gradient of a convolution's input, as convolutions of stride 1 with the mirrored filter.
/// The input positions with one remainder by the stride, a phase, meet the same taps, so each
/// phase is a convolution of its own and nothing is multiplied by inserted zeros.
ir::Value input_gradient_by_phases(ir::Value output_gradient, ir::Value filter,
                                   const ir::Convolution& geometry, const Shape& input_shape,
                                   const Convolver& convolve);

}  // namespace rillet::compiler
