#pragma once

namespace rillet::cli {

/// Runs small programs on each GPU and on the CPU, and prints a line for each. Throws if there is
/// no GPU, or if any result differs.
void check_gpus();

}  // namespace rillet::cli
