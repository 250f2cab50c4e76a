// Dots and convolutions in the forms that cuBLASLt and cuDNN take.
#pragma once

#include <optional>

#include "backends/cuda/source.h"
#include "ir/builder.h"
#include "rillet/options.h"

namespace rillet::cuda {

/// The step for a dot, unless cuBLASLt cannot compute it. It reads through views where it can.
std::optional<compiler::Step> library_dot(Gpu& gpu, const RuntimeOptions& options,
                                          const ir::Module& module, ir::ValueId id);

/// Adds a convolution or one of its gradients as a dot, or as a custom instruction for cuDNN with
/// the padding and the transposed filter that it needs. Undefined if neither will do.
ir::Value add_library_convolution(Gpu& gpu, const RuntimeOptions& options, ir::Builder& builder,
                                  const ir::Instruction& instruction);
/// The step for such a custom instruction.
compiler::Step library_convolution(Gpu& gpu, const ir::Module& module, ir::ValueId id);

}  // namespace rillet::cuda
