#pragma once

#include <vector>

#include "ir/builder.h"

namespace rillet::testing {

struct RandomModule {
  ir::Module module;
  std::vector<Array> arguments;
};

/// A float64 module, rich in what the passes look for: constants, fills, stable weights, chains of
/// layout changes, products with scales behind them, and repeats.
/// Awkward inputs have zeros of both signs, outliers that cancel, infinities and NaNs.
RandomModule random_module(unsigned seed, bool is_awkward = false);

}  // namespace rillet::testing
