// Convolutions in the form that cuDNN takes.
#pragma once

#include "backends/cuda/gpu.h"
#include "ir/builder.h"
#include "rillet/options.h"

namespace rillet::cuda {

/// Adds what `instruction`, a convolution or one of its gradients, would give for these operands of
/// one floating type. That is a dot for a filter of one tap, and else a call of cuDNN with the
/// padding and the transposed filter that it needs. Undefined if the library refuses.
ir::Value add_library_convolution(Gpu& gpu, const RuntimeOptions& options,
                                  const ir::Instruction& instruction, ir::Value first,
                                  ir::Value second);

}  // namespace rillet::cuda
