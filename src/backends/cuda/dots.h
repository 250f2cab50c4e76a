// Dots in the form that cuBLASLt takes. Each function gives an undefined value if it refuses.
#pragma once

#include "backends/cuda/gpu.h"
#include "ir/builder.h"
#include "rillet/options.h"

namespace rillet::cuda {

/// The operands have one floating type, and equal batches. It reads through views where it can.
ir::Value add_library_dot(Gpu& gpu, const RuntimeOptions& options, ir::Value a, ir::Value b,
                          ir::Dot layout);

bool is_library_dot(ir::Value x);
// These two compute such a dot anew, with more in its epilogue.
/// `addend` has the dot's elements in any shape, and must repeat one row.
ir::Value add_dot_with_bias(Gpu& gpu, ir::Value dot, ir::Value addend);
ir::Value add_dot_with_relu(Gpu& gpu, ir::Value dot);

}  // namespace rillet::cuda
