#pragma once

#include "ops/xla/body.h"

namespace rillet::xla {

/// Combines the elements along some axes in their order, after the scalars in `initial`.
Tensors reduce_axes(Tensors tensors, const Tensors& initial, const Ints& axes, const Body& body);

}  // namespace rillet::xla
