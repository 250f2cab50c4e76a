#pragma once

#include "backends/cuda/gpu.h"
#include "ir/module.h"
#include "rillet/options.h"

namespace rillet::cuda {

inline bool is_product(const ir::Instruction& instruction) {
  return instruction.opcode == ir::Opcode::dot ||
         std::holds_alternative<ir::Convolution>(instruction.details);
}

/// Makes a `LibraryCall` of each dot and convolution that cuBLASLt or cuDNN takes. One whose
/// operands were widened from the type that its result is rounded to goes in that type. A dot also
/// takes the bias and the ReLU that follow it.
ir::Module give_products_to_libraries(const ir::Module& module, Gpu& gpu,
                                      const RuntimeOptions& options);

}  // namespace rillet::cuda
