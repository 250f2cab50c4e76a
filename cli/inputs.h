// The values that `--inputs` and `--input` give.
#pragma once

#include "names.h"

namespace rillet::cli {

/// Keyed by the names as they were typed. An `--input` overrides the archive.
NamedTensors read_inputs(const Options& options, const Names& names);

}  // namespace rillet::cli
