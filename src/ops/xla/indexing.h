#pragma once

#include "ops/xla/body.h"

namespace rillet::xla {

/// Combines `updates`[turns, count, width] into the rows of `targets`[rows, width] that
/// `index`[turns, count] names, and drops those with the index -1. The rows of one turn are
/// distinct, and so are all rows if `is_unique`.
Tensors scatter_rows(const Tensors& targets, const Tensor& index, const Tensors& updates,
                     const Body& body, bool is_unique);

}  // namespace rillet::xla
