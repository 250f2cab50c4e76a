#include "backends/cpu/narrow/half_floats.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/narrow/patterns.h"
#include "backends/cpu/vector/matrix_units.h"
#include "compiler/passes.h"
#include "compiler/view.h"

namespace rillet::cpu {
namespace {

using ir::Opcode;
using ir::ScalarOp;
using ir::Value;

constexpr int kLongestWayBack = 8;

bool widens_varying_halves(const ir::Module& module, const ir::Instruction& instruction) {
  return instruction.is(ScalarOp::convert) && instruction.type.dtype == DType::float32 &&
         instruction.variability == ir::Variability::varying &&
         is_half(module[instruction.operands[0]].type.dtype);
}

bool only_moves(const ir::Instruction& instruction) {
  return instruction.opcode == Opcode::reshape || instruction.opcode == Opcode::transpose;
}

/// Whether the size of each result is that of an operand.
bool keeps_magnitudes(const ir::Instruction& instruction) {
  if (instruction.opcode == Opcode::reduce_window)
    return instruction.as<ir::Pooling>().combiner == ScalarOp::maximum;
  return compiler::is_view(instruction) || instruction.is(ScalarOp::maximum) ||
         instruction.is(ScalarOp::minimum) || instruction.is(ScalarOp::negate) ||
         instruction.is(ScalarOp::abs);
}

/// Whether rounding the float32 `x` to `half` is sure to change nothing.
bool is_exact_in(DType half, Value x, int depth) {
  const ir::Instruction& instruction = x.instruction();
  if (instruction.is(ScalarOp::convert)) return operand_of(x, 0).dtype() == half;
  if (const auto number = constant_integer(x)) return *number >= -256 && *number <= 256;
  return depth > 0 && keeps_magnitudes(instruction) &&
         std::ranges::all_of(instruction.operands, [&](ir::ValueId operand) {
           return is_exact_in(half, {x.builder(), operand}, depth - 1);
         });
}

/// Undefined unless the half floats were rounded from float32, and at most moved since.
Value widened(Value halves, int depth) {
  if (depth > 0 && only_moves(halves.instruction())) {
    const Value wide = widened(operand_of(halves, 0), depth - 1);
    return wide.defined() ? viewed_like(halves, wide) : wide;
  }
  if (!halves.instruction().is(ScalarOp::convert)) return {};
  const Value exact = operand_of(halves, 0);
  if (exact.dtype() != DType::float32) return {};
  // A matrix unit knows its operands by their widening.
  const bool must_show =
      halves.dtype() == DType::bfloat16 && find_matrix_unit(UnitOperands::bfloat16) != nullptr;
  return !must_show && is_exact_in(halves.dtype(), exact, kLongestWayBack) ? exact : widen(halves);
}

}  // namespace

ir::Module keep_half_floats_wide(ir::Module module) {
  const auto widens = std::bind_front(widens_varying_halves, std::cref(module));
  if (std::ranges::none_of(module.instructions, widens)) return module;
  return compiler::rewrite(module, [&](ir::Builder& builder, ir::Instruction copy, ir::ValueId id) {
    const Value wide =
        widens(module[id]) ? widened({builder, copy.operands[0]}, kLongestWayBack) : Value();
    return wide.defined() ? wide : builder.add(std::move(copy));
  });
}

}  // namespace rillet::cpu
