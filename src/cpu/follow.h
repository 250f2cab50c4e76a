#pragma once

#include <vector>

#include "compiler/target.h"

namespace rillet::cpu {

/// Where it can, merges a loop into the step of the operation whose result it reads, so that it
/// runs on each part of that result while the part is in the cache.
std::vector<compiler::Step> attach_loops(const ir::Module& module,
                                         std::vector<compiler::Step> steps, int threads);

}  // namespace rillet::cpu
