// Values typed on the command line.
#pragma once

#include <string>

#include "rillet/function.h"

namespace rillet::cli {

/// A JSON number, boolean, string or nested list of them, as a tensor of the spec's dtype. It gets
/// leading axes of size 1 if the spec has more axes. Undefined if `text` is not JSON.
Tensor parse_literal(const std::string& text, const TensorSpec& spec);

/// `shape` with leading axes of size 1, up to the spec's rank.
Shape with_batch_axes(const Shape& shape, const TensorSpec& spec);

}  // namespace rillet::cli
