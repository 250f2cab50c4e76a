#pragma once

#include <string>

#include "graph/op_def.h"

namespace rillet {

/// Fills in `inputs` and `outputs` from `signature`.
void parse_signature(OpDef& def);

bool allows(const ArgDef& arg, DType dtype);
/// "float32, float64".
std::string allowed_dtypes(const ArgDef& arg);

}  // namespace rillet
