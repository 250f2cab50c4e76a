#include "compiler/rearrangement.h"

#include <algorithm>

#include "evaluator/primitives.h"

namespace rillet::compiler {
namespace {

using ir::Opcode;

// An operand of the instruction, from its result.
Array undo(const ir::Module& module, const ir::Instruction& instruction, size_t position,
           const Array& result) {
  const Type& type = module[instruction.operands[position]].type;
  if (instruction.opcode == Opcode::reshape) return result.reinterpreted(type);
  Array operand(type);
  if (operand.size() == 0) return operand;
  if (instruction.opcode == Opcode::custom) {
    instruction.custom().undo(result, operand);
    return operand;
  }
  const Ints& axes = instruction.as<ir::Axes>().axes;
  if (instruction.opcode == Opcode::transpose) {
    Ints inverse(axes.size());
    for (int64_t axis = 0; axis < std::ssize(axes); ++axis) inverse[axes[axis]] = axis;
    reference::transpose(result, inverse, operand);
    return operand;
  }
  ir::Slice part{Ints(result.rank()), Ints(result.rank(), 1)};
  for (const ir::ValueId earlier : std::span(instruction.operands).first(position))
    part.starts[axes[0]] += module[earlier].type.shape[axes[0]];
  reference::slice(result, part, operand);
  return operand;
}

}  // namespace

bool only_rearranges(const ir::Module& module) {
  return std::ranges::all_of(module.instructions, [](const ir::Instruction& instruction) {
    const Opcode opcode = instruction.opcode;
    return opcode == Opcode::parameter || opcode == Opcode::reshape ||
           opcode == Opcode::transpose || opcode == Opcode::concat ||
           (opcode == Opcode::custom && instruction.custom().only_rearranges());
  });
}

Array recover_argument(const ir::Module& module, int index, std::span<const Array> results) {
  // The way from the parameter to a result, as instructions and the positions of their operands.
  std::vector<std::pair<ir::ValueId, size_t>> path;
  ir::ValueId last = -1;
  for (ir::ValueId id = 0; std::ranges::count(module.results, last) == 0; ++id) {
    const std::vector<ir::ValueId>& operands = module[id].operands;
    const auto found = std::ranges::find(operands, last);
    if (found != operands.end()) path.emplace_back(id, found - operands.begin());
    const auto* parameter = std::get_if<ir::Parameter>(&module[id].details);
    if (found != operands.end() || (parameter != nullptr && parameter->index == index)) last = id;
  }
  Array value = results[std::ranges::find(module.results, last) - module.results.begin()].borrow();
  for (auto step = path.rbegin(); step != path.rend(); ++step)
    value = undo(module, module[step->first], step->second, value);
  return value;
}

}  // namespace rillet::compiler
