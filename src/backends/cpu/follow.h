#pragma once

#include <vector>

#include "compiler/target.h"

namespace rillet::cpu {

/// Where it can, merges a fusion into the step of the routine whose result it reads, so that it
/// runs on each part of that result while the part is in the cache.
std::vector<compiler::Step> attach_fusions(const ir::Module& module,
                                           std::vector<compiler::Step> steps, int threads);

}  // namespace rillet::cpu
