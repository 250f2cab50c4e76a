#pragma once

#include <span>
#include <vector>

#include "graph/op_def.h"

namespace rillet {

/// Runs one op now, as a graph of one node from a cache. A dead output is an undefined tensor.
/// If `outputs` is not null it receives them all. The first is returned in any case.
Tensor run_eagerly(const OpDef& def, std::span<const Tensor> inputs, const Attrs& attrs,
                   std::vector<Tensor>* outputs);

}  // namespace rillet
