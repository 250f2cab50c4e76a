#include "backends/cuda/library_call.h"

namespace rillet::cuda {

compiler::Step LibraryCall::step(Gpu& gpu, const ir::Module& module, ir::ValueId id) {
  const ir::Instruction& instruction = module[id];
  const auto& call = static_cast<const LibraryCall&>(instruction.custom());
  auto enqueue = [routine = call.routine_, offsets = call.offsets(),
                  bytes = size_of(instruction.type.dtype)](const compiler::KernelArguments& it) {
    Routine::Operands operands = {};
    for (size_t i = 0; i < it.inputs.size(); ++i)
      operands[i] = static_cast<const std::byte*>(it.inputs[i]) + offsets[i] * bytes;
    routine->launch(operands, it.outputs[0], it.scratch);
  };
  return device_step(gpu,
                     {.inputs = instruction.operands,
                      .outputs = {id},
                      .scratch_bytes = call.routine_->workspace_bytes(),
                      .name = call.name(),
                      .origin = instruction.origin,
                      .custom_flops = call.flops()},
                     std::move(enqueue));
}

}  // namespace rillet::cuda
