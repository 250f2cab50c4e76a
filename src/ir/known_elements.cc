#include "ir/known_elements.h"

namespace rillet::ir {

std::vector<std::optional<int64_t>> known_elements(Value vector) {
  const Instruction& whole = vector.instruction();
  const Module& module = vector.builder().module();
  std::vector<std::optional<int64_t>> elements;
  if (whole.opcode == Opcode::concat && vector.rank() == 1) {
    for (const ValueId operand : whole.operands) {
      const size_t end = elements.size() + module[operand].type.shape[0];
      const Instruction& part = module[module.storage_of(operand)];
      if (part.opcode == Opcode::constant && part.type.dtype == whole.type.dtype) {
        for (const int64_t element : part.as<Array>().to_ints()) elements.emplace_back(element);
      }
      elements.resize(end);
    }
  }
  elements.resize(vector.size());
  return elements;
}

}  // namespace rillet::ir
