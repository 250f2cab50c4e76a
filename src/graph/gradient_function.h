// The gradient function that a node with a custom gradient carries.
#pragma once

#include <optional>
#include <string_view>

#include "graph/node.h"

namespace rillet {

/// Such a node passes its first inputs on. The function takes the gradients of the first
/// `upstreams` outputs and then the last `captures` inputs.
struct GradientFunction {
  /// The attribute that holds the function.
  std::string_view attr;
  FunctionRef function;
  int upstreams = 0;
  int captures = 0;
  /// For each of its results, the input whose gradient that is.
  Ints targets = {};
};

/// Empty if the node has no custom gradient. Throws if its attributes do not fit its inputs.
std::optional<GradientFunction> gradient_function_of(const Attrs& attrs, int num_inputs);

}  // namespace rillet
