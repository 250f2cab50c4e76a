#include "backends/cpu/narrow/nibbles.h"

#include <vector>

#include "backends/cpu/narrow/patterns.h"

namespace rillet::cpu {
namespace {

using ir::ScalarOp;
using ir::Value;

/// Null for an op that no unpacking uses.
std::optional<int> apply_to_byte(ScalarOp op, int x, int number) {
  const bool is_shift = number >= 0 && number < 8;
  if (op == ScalarOp::bit_and) return x & number;
  if (op == ScalarOp::bit_xor) return x ^ number;
  if (op == ScalarOp::subtract) return x - number;
  if (op == ScalarOp::shift_left && is_shift) return x << number;
  if (op == ScalarOp::shift_right && is_shift) return x >> number;
  return std::nullopt;
}

/// An int8 value as ops with numbers on another one, which may have been reshaped.
class ByteSteps {
 public:
  explicit ByteSteps(Value x) : source_(x) {
    while (source_.instruction().opcode == ir::Opcode::reshape || take_step())
      source_ = operand_of(source_, 0);
  }

  Value source() const { return source_; }

  int operator()(int x) const {
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step)
      x = ((apply_to_byte(step->first, x, step->second).value_or(0) + 128) & 255) - 128;
    return x;
  }

 private:
  bool take_step() {
    const ir::Instruction& instruction = source_.instruction();
    if (instruction.opcode != ir::Opcode::elementwise || instruction.operands.size() != 2)
      return false;
    const auto op = instruction.as<ScalarOp>();
    const std::optional<int32_t> number = constant_integer(operand_of(source_, 1));
    if (!number || !apply_to_byte(op, 0, *number)) return false;
    steps_.emplace_back(op, *number);
    return true;
  }

  Value source_;
  std::vector<std::pair<ScalarOp, int>> steps_;
};

}  // namespace

std::optional<Nibbles> as_nibbles(Value codes) {
  if (codes.dtype() != DType::int8) return std::nullopt;
  const ByteSteps after(codes);
  const Value joined = after.source();
  if (joined.instruction().opcode != ir::Opcode::concat ||
      joined.instruction().operands.size() != 2)
    return std::nullopt;
  const Value half = operand_of(joined, 0);
  const ByteSteps low(half);
  const ByteSteps high(operand_of(joined, 1));
  if (low.source().id() != high.source().id()) return std::nullopt;
  for (int byte = -128; byte < 128; ++byte) {
    if (after(low(byte)) != ((byte & 15) ^ 8) - 8 || after(high(byte)) != byte >> 4)
      return std::nullopt;
  }
  int axis = 0;
  while (half.dim(axis) == joined.dim(axis)) ++axis;
  return Nibbles{low.source(), half.shape().slice(axis, half.rank()).num_elements()};
}

}  // namespace rillet::cpu
