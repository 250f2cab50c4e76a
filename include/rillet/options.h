#pragma once

#include <optional>

#include "rillet/export.h"

namespace rillet {

enum class Backend {
  cpu,        ///< Vectorised, threaded and fused.
  reference,  ///< One plain loop per primitive: slow, and easy to trust.
  cuda,       ///< An NVIDIA GPU. Experimental: it has run only on an emulator.
};

/// What the operands of float32 products and convolutions may be rounded to.
enum class Precision {
  float32,
  bfloat16,  ///< 8 bits, where the processor multiplies those faster. Sums stay float32.
};

/// How graphs are compiled and run.
struct RuntimeOptions {
  Backend backend = Backend::cpu;
  /// How many threads work on a run, counting the caller. 1 starts none, and 0 means one for each
  /// core that the process may use. Results do not depend on it.
  int threads = 0;
  /// Allows Winograd's F(4x4, 3x3) convolution. It is faster, but each output takes on rounding
  /// errors from pixels outside its window, so zeros, ties and whole numbers do not stay exact.
  bool winograd = false;
  /// Which GPU `Backend::cuda` uses. By default it is the first, or under mpirun one for each rank.
  std::optional<int> gpu = std::nullopt;
  /// Lets a GPU round the float32 operands of products and convolutions to 10 bits, which is
  /// faster.
  bool tf32 = false;
  /// Prints to standard error where each step runs, when it is compiled.
  bool log_placement = false;
  Precision precision = Precision::float32;

  bool operator==(const RuntimeOptions&) const = default;
};

/// The options of eager calls, and of sessions, functions and models that are given none.
RILLET_API RuntimeOptions default_options();
RILLET_API void set_default_options(const RuntimeOptions& options);

}  // namespace rillet
