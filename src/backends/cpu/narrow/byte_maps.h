// Elementwise arithmetic from bytes to bytes, without the wide values in between.
#pragma once

#include "backends/cpu/narrow/patterns.h"

namespace rillet::cpu {

// Each is undefined unless its pattern is there.

/// Whatever is computed from one tensor of bytes and from numbers is a table of 256 results.
ir::Value tabulated(ir::Value y);
/// For the bytes that are made by rescaling a sum, a difference or a product of two tensors of
/// them.
ir::Value combined_bytes(const Rescaling::Match& match, const Type& type);

}  // namespace rillet::cpu
