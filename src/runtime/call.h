#pragma once

#include <span>

#include "graph/op_def.h"
#include "rillet/operation.h"

namespace rillet {

/// `operation` without the check of the attributes' names, for callers that TensorFlow would
/// not check either.
Operation apply_op(const OpDef& def, std::span<const Tensor> inputs, const Attrs& attrs);

}  // namespace rillet
