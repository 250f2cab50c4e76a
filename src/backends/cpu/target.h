#pragma once

#include <memory>

#include "compiler/target.h"

namespace rillet::cpu {

/// The vectorised back end, for a pool of `threads` threads, which is at least 1.
std::unique_ptr<compiler::Target> make_target(const RuntimeOptions& options, int threads);

}  // namespace rillet::cpu
