#pragma once

#include <string>

namespace rillet::cuda {

/// Machine code for an architecture such as 90, from NVRTC or from the cache on disk. It needs no
/// GPU.
std::string compile_for(int architecture, const std::string& source);

}  // namespace rillet::cuda
