// From a graph as Rillet runs it to the same graph in TensorFlow's own ops and conventions.
#pragma once

#include <memory>

#include "formats/tensorflow/custom_gradient_form.h"
#include "graph/subgraph.h"

namespace rillet::formats {

/// A copy that is only fit to be written. Each node keeps its id and its results, and further nodes
/// follow, whose consumers may therefore precede them. Functions are converted too.
///
/// | In the graph | In the copy |
/// |---|---|
/// | A loop | One whose state starts with a counter and a maximum |
/// | An op on a reference that became a handle | Its twin for resources |
/// | An integer that stands for a quantised type | That type |
/// | A read of the asset at a constant path | Its contents |
/// | A convolution that TensorFlow's CPU kernels refuse | One that they take |
/// | A custom gradient | See `GradientForm` |
///
/// Throws `unimplemented`, naming the node, for what TensorFlow could not run.
std::shared_ptr<Graph::Impl> to_standard_form(const Graph::Impl& graph, GradientForm gradients);
FunctionRef to_standard_form(const FunctionRef& function, GradientForm gradients);

}  // namespace rillet::formats
