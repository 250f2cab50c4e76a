// The CUDA C++ that generated kernels build on. It includes no header, so that NVRTC needs none.
#pragma once

#include <string_view>

namespace rillet::cuda {

/// A type for each dtype, a function in `op` for each `ScalarOp`, and ways for threads to combine.
extern const std::string_view kPrelude;
/// The same functions for complex numbers. It follows `kPrelude`.
extern const std::string_view kComplexPrelude;

}  // namespace rillet::cuda
