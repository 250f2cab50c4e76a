#pragma once

#include "rillet/gradients.h"

namespace rillet {

/// An equal gradient in which no row has more than one entry that is not zero, so that entries can
/// be squared or clipped. It has as many entries as before, so shapes do not depend on the data.
Gradient merge_repeated_rows(const Gradient& gradient);

}  // namespace rillet
