#pragma once

#include <vector>

#include "compiler/target.h"

namespace rillet::cpu {

/// Where one routine alone reads a large result of another, merges their steps. Each thread then
/// makes that result a strip at a time, just before it is read, and it never leaves the cache.
/// This joins the layers of an inverted residual block, and the two products of attention.
std::vector<compiler::Step> run_by_strips(const ir::Module& module,
                                          std::vector<compiler::Step> steps, int threads);

}  // namespace rillet::cpu
