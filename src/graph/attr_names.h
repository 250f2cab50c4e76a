#pragma once

#include "graph/op_def.h"

namespace rillet {

/// Whether TensorFlow defines this attribute for the op. Any op may have an annotation, whose name
/// starts with an underscore, and one that is not TensorFlow's may have anything.
bool may_have_attr(const OpDef& def, std::string_view name);
/// Throws, listing the valid names, unless the op may have all of `attrs`.
void check_attr_names(const OpDef& def, const Attrs& attrs);

}  // namespace rillet
