#pragma once

#include "core/array.h"

namespace rillet {

/// Takes two arrays of one dtype and rank as boxes in one space, with the given first corners.
/// Copies the elements that lie in both, and returns their number.
int64_t copy_overlap(const Array& from, const Ints& from_corner, Array& to, const Ints& to_corner);

}  // namespace rillet
