#pragma once

#include "ops/xla/importer.h"

namespace rillet::xla {

/// As StableHLO converts: a float that no integer can hold gives the nearest one, and a NaN gives
/// 0.
Tensor convert(const Tensor& x, DType dtype);

/// Whether a comparison puts -0 below 0, and NaNs at the ends by their signs.
bool is_total_order(const stablehlo::Operation& compare);
/// Signed integers that are ordered as real numbers or bools are, floats by their total order.
Tensor ordered_integers(const Tensor& x);

}  // namespace rillet::xla
