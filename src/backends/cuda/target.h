#pragma once

#include <memory>

#include "compiler/target.h"

namespace rillet::cuda {

/// The back end for the GPU that the options name. Throws if there is none.
std::unique_ptr<compiler::Target> make_target(const RuntimeOptions& options);

}  // namespace rillet::cuda
