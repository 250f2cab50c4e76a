// Checks derivatives against finite differences.
#pragma once

#include <string>
#include <vector>

#include "rillet/function.h"

namespace rillet {

struct GradientCheckOptions {
  /// 1 checks the gradient, 2 also the gradient of that, and so on.
  int order = 1;
  /// The inputs to differentiate. If empty, all that are floating or complex.
  std::vector<int> inputs = {};
  /// The half-width of a central difference. 0 chooses one for the least precise dtype.
  double step = 0;
  /// The largest difference allowed, as a fraction of the gradient's largest element or of 1.
  /// 0 chooses one for the least precise dtype.
  double tolerance = 0;
  /// Of a larger input, this many elements are tried, evenly spaced.
  int64_t max_elements = 64;
};

struct GradientCheck {
  /// Names the order, the input, the element and both values. Empty if all agree.
  std::string mismatch;

  explicit operator bool() const { return mismatch.empty(); }
};

/// Compares a tape's gradients of `f` at `arguments` with finite differences. Every floating result
/// counts, each element with its own weight. Use float64, and stay away from kinks.
RILLET_API GradientCheck check_gradients(const Function::Body& f,
                                         const std::vector<Tensor>& arguments,
                                         const GradientCheckOptions& options = {});

}  // namespace rillet
