#pragma once

#include "rillet/export.h"

namespace rillet {

enum class Backend {
  cpu,        ///< Vectorised, threaded and fused.
  reference,  ///< One plain loop per primitive: slow, and easy to trust.
  cuda,       ///< Not available yet: choosing it is an error.
};

/// How graphs are compiled and run.
struct RuntimeOptions {
  Backend backend = Backend::cpu;
  /// How many threads work on a run, counting the caller. 1 starts none, and 0 means one for each
  /// core that the process may use. Results do not depend on it.
  int threads = 0;
  /// Allows Winograd convolution, which is faster but spreads a NaN or infinity to nearby outputs.
  bool winograd = true;

  bool operator==(const RuntimeOptions&) const = default;
};

/// The options of eager calls, and of sessions, functions and models that are given none.
RILLET_API RuntimeOptions default_options();
RILLET_API void set_default_options(const RuntimeOptions& options);

}  // namespace rillet
