// The IDX format, in which MNIST and its relatives come.
#pragma once

#include <string>

#include "rillet/tensor.h"

namespace rillet {

/// The array in an IDX file, which may be compressed with gzip.
RILLET_API Tensor load_idx(const std::string& path);

}  // namespace rillet
