// Runs modules on the CPU back end.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/harness.h"
#include "rillet/options.h"

namespace rillet::cpu::testing {

using namespace backends;

/// Calls `body` once for each instruction set that is compiled in and that this machine has.
void for_each_vector_target(const std::function<void()>& body);

/// Prepares, plans and runs a module.
std::vector<Array> run_on_cpu(const ir::Module& module, const std::vector<Array>& parameters,
                              int threads, const RuntimeOptions& options = {});
/// The names of the steps that the module becomes.
std::vector<std::string> step_names(const ir::Module& module, const RuntimeOptions& options = {});

}  // namespace rillet::cpu::testing
