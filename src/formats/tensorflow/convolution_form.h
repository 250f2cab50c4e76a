// Convolutions that Rillet runs as they are, in forms that TensorFlow's CPU kernels take.
#pragma once

#include "graph/node.h"

namespace rillet::formats {

/// Does nothing to other nodes. May add nodes to `graph`.
void standardize_convolution(Node& node, Graph::Impl& graph);

}  // namespace rillet::formats
