#include "evaluator/constant_values.h"

#include "evaluator/evaluate.h"

namespace rillet::reference {

const Array* ConstantValues::find(ir::ValueId id, int64_t largest) {
  const ir::Instruction& instruction = module_[id];
  const bool is_cheap = instruction.opcode == ir::Opcode::constant ||
                        instruction.type.shape.num_elements() <= largest;
  return instruction.variability == ir::Variability::constant && is_cheap ? &of(id) : nullptr;
}

const Array& ConstantValues::of(ir::ValueId id) {
  std::vector<ir::ValueId> stack = {id};
  while (!stack.empty()) {
    const ir::ValueId next = stack.back();
    const ir::Instruction& instruction = module_[next];
    if (instruction.opcode == ir::Opcode::constant)
      values_.try_emplace(next, instruction.as<Array>());
    if (values_.contains(next)) {  // Also a further result, once its call is done.
      stack.pop_back();
      continue;
    }
    std::vector<Array> operands;
    for (const ir::ValueId operand : instruction.operands) {
      const auto known = values_.find(operand);
      if (known == values_.end()) {
        stack.push_back(operand);
      } else {
        operands.push_back(known->second);
      }
    }
    if (stack.back() != next) continue;
    ir::ValueId result = next;
    for (Array& value : evaluate(instruction, operands)) values_[result++] = std::move(value);
  }
  return values_.at(id);
}

}  // namespace rillet::reference
