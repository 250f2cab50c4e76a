#pragma once

#include <string>

#include "graph/op_def.h"

namespace rillet {

/// An annotation that lists the attributes of a loaded node whose dtypes were quantised.
inline constexpr const char* kQuantizedAttr = "_quantized";

/// Fills in `inputs` and `outputs` from `signature`.
void parse_signature(OpDef& def);

bool allows(const ArgDef& arg, DType dtype);
/// Whether TensorFlow needs a quantised type here, which the constraint "quantized" says. Rillet
/// takes the integers that store those.
bool is_quantized_arg(const ArgDef& arg);
/// "float32, float64".
std::string allowed_dtypes(const ArgDef& arg);

}  // namespace rillet
