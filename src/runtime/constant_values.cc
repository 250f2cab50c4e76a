#include "runtime/constant_values.h"

#include "reference/evaluate.h"

namespace rillet {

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
    for (Array& value : reference::evaluate(instruction, operands))
      values_[result++] = std::move(value);
  }
  return values_.at(id);
}

}  // namespace rillet
