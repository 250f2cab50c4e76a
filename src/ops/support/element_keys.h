// Elements of any dtype as keys of a hash table.
#pragma once

#include <string>

#include "core/array.h"

namespace rillet::ops {

/// Appends an element's key. Keys are equal if the elements are, so both zeros share one.
/// Returns false for a NaN, which equals nothing.
bool append_key(const Array& x, int64_t index, std::string& key);

}  // namespace rillet::ops
