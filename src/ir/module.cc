#include "ir/module.h"

#include <algorithm>
#include <limits>

#include "core/dispatch.h"

namespace rillet::ir {
namespace {

// The largest value of a dtype, or its smallest.
Array extreme(DType dtype, bool largest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_floating(dtype)) return Array::number(dtype, largest ? kInfinity : -kInfinity);
  Array result;
  dispatch(kBoolType | kIntegerTypes, dtype, [&]<class T>() {
    result =
        Array::scalar<T>(largest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min());
  });
  return result;
}

}  // namespace

int64_t WindowDim::output_size(int64_t input_size) const {
  const int64_t extent = checked_add(checked_multiply(size - 1, dilation), 1);
  const int64_t padded = checked_add(checked_add(input_size, pad_low), pad_high);
  return padded < extent ? 0 : (padded - extent) / stride + 1;
}

Instruction::Instruction(Opcode opcode, Type type, std::vector<ValueId> operands, Details details)
    : opcode(opcode),
      type(std::move(type)),
      operands(std::move(operands)),
      details(std::move(details)) {}
Instruction::Instruction(const Instruction& other) = default;
Instruction::Instruction(Instruction&& other) noexcept = default;
Instruction& Instruction::operator=(const Instruction& other) = default;
Instruction& Instruction::operator=(Instruction&& other) noexcept = default;
Instruction::~Instruction() = default;

std::span<const Type> Instruction::results() const {
  if (opcode == Opcode::while_loop) return while_loop().results;
  if (opcode == Opcode::case_of) return case_of().results;
  if (opcode == Opcode::host_call) return host_call().results;
  return {&type, 1};
}

bool Instruction::has_effect() const {
  if (opcode == Opcode::while_loop) return while_loop().has_effect;
  if (opcode == Opcode::case_of) return case_of().has_effect;
  return opcode == Opcode::host_call && host_call().has_effect;
}

bool Module::has_effect() const {
  return std::ranges::any_of(instructions, &Instruction::has_effect);
}

ValueId Module::add(Instruction instruction) {
  if (instruction.opcode != Opcode::parameter) {
    // A loop may take any time, so it is never run while compiling, or ahead of its place.
    const bool stays = instruction.has_effect() || instruction.opcode == Opcode::while_loop;
    instruction.variability = stays ? Variability::varying : Variability::constant;
    for (const ValueId operand : instruction.operands) {
      instruction.variability =
          std::max(instruction.variability, instructions[operand].variability);
    }
  }
  instructions.push_back(std::move(instruction));
  return size() - 1;
}

std::vector<int> Module::use_counts() const {
  std::vector<int> counts(instructions.size());
  for (const Instruction& instruction : instructions) {
    for (const ValueId operand : instruction.operands) ++counts[operand];
  }
  for (const ValueId result : results) ++counts[result];
  return counts;
}

ValueId Module::storage_of(ValueId id) const {
  while (instructions[id].is_alias()) id = instructions[id].operands[0];
  return id;
}

Array identity_of(ScalarOp combiner, DType dtype) {
  switch (combiner) {
    case ScalarOp::multiply:
      return Array::number(dtype, 1);
    case ScalarOp::bit_and:
      return Array::number(dtype, -1);
    case ScalarOp::maximum:
      return extreme(dtype, false);
    case ScalarOp::minimum:
      return extreme(dtype, true);
    default:
      return Array::zeros(dtype, {});
  }
}

}  // namespace rillet::ir
