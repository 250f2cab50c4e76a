// What `--timeout` and `--max-memory` do.
#pragma once

#include <optional>
#include <thread>

#include "options.h"
#include "rillet/limits.h"

namespace rillet::cli {

/// The library stops between kernels, and counts memory. A program can also give up altogether, so
/// while this lives the process has hard bounds behind those.
class Guards {
 public:
  explicit Guards(const Options& options);

 private:
  std::optional<StopScope> scope_;
  std::jthread watchdog_;
};

}  // namespace rillet::cli
