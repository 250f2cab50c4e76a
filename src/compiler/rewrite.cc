#include <algorithm>

#include "compiler/passes.h"

namespace rillet::compiler {

ir::Module rewrite(const ir::Module& module, const Rewriter& rewriter) {
  ir::Builder builder;
  builder.module().instructions.reserve(module.size() + module.size() / 2);
  std::vector<ir::ValueId> renamed(module.size());
  for (ir::ValueId id = 0; id < module.size(); ++id) {
    ir::Instruction instruction = module[id];
    for (ir::ValueId& operand : instruction.operands) operand = renamed[operand];
    builder.set_origin(instruction.origin);
    const bool is_fixed = instruction.opcode == ir::Opcode::parameter || instruction.is_call() ||
                          instruction.opcode == ir::Opcode::next_result;
    renamed[id] = is_fixed ? builder.add(std::move(instruction)).id()
                           : rewriter(builder, std::move(instruction), id).id();
  }
  for (const ir::ValueId result : module.results)
    builder.module().results.push_back(renamed[result]);
  return remove_dead_code(builder.finish({}));
}

ir::Module remove_dead_code(ir::Module module) {
  std::vector<bool> live(module.size());
  for (const ir::ValueId result : module.results) live[result] = true;
  for (ir::ValueId id = module.size() - 1; id >= 0; --id) {
    if (module[id].has_effect()) live[id] = true;
    if (!live[id]) continue;
    for (const ir::ValueId operand : module[id].operands) live[operand] = true;
  }

  std::vector<ir::ValueId> renamed(module.size());
  ir::ValueId kept = 0;
  for (ir::ValueId id = 0; id < module.size(); ++id) {
    ir::Instruction& instruction = module.instructions[id];
    // A call that stays writes all of its results.
    if (!live[instruction.opcode == ir::Opcode::next_result ? instruction.operands[0] : id])
      continue;
    for (ir::ValueId& operand : instruction.operands) {
      operand = renamed[operand];
      // A parameter may have turned out to vary since its users were added.
      instruction.variability = std::max(instruction.variability, module[operand].variability);
    }
    if (kept != id) module.instructions[kept] = std::move(instruction);
    renamed[id] = kept++;
  }
  module.instructions.erase(module.instructions.begin() + kept, module.instructions.end());
  for (ir::ValueId& result : module.results) result = renamed[result];
  return module;
}

}  // namespace rillet::compiler
