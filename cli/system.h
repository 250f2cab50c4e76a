// All that the program needs of the operating system, for ports to replace.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rillet::cli {

struct Outcome {
  bool has_succeeded;
  std::string output;
  std::string messages;
};
/// Runs a program that is on the PATH. Throws `std::system_error` if it cannot be started.
Outcome run_program(std::vector<std::string> arguments, const std::string& input);

/// Replaces this process with the program `name` in its own program's folder, or else on the PATH.
/// Throws `std::system_error` if there is none.
[[noreturn]] void become_program(const std::string& name, std::vector<char*> arguments);

/// Makes allocations fail once the process has this much memory.
void cap_memory(uint64_t bytes);

}  // namespace rillet::cli
