// Counts a loop's turns in closed form, so that compiling takes no longer for a long loop.
#include <algorithm>
#include <limits>

#include "compiler/loops/open_loop.h"

namespace rillet::compiler {
namespace {

using ir::ScalarOp;

// Counters stay below this, so that neither they nor the arithmetic here can overflow.
constexpr int64_t kLargestCount = std::numeric_limits<int32_t>::max();
constexpr int64_t kForever = int64_t{1} << 60;
// The counters of a longer loop are cheaper to compute in each turn than to store.
constexpr int64_t kMostCounterRows = int64_t{1} << 16;

// What is known of a scalar in turn t: an integer is `first + step * t`, and a bool is `t < first`.
struct Progression {
  int64_t first;
  int64_t step = 0;

  int64_t at(int64_t turn) const { return first + step * turn; }
  bool is_small() const { return std::max(std::abs(first), std::abs(step)) <= kLargestCount; }
};
using Known = std::optional<Progression>;

Known constant_progression(const Array* value) {
  if (value == nullptr || value->size() != 1) return {};
  if (value->dtype() == DType::boolean) return Progression{value->to_int() * kForever};
  if (value->dtype() != DType::int32 && value->dtype() != DType::int64) return {};
  return Progression{std::clamp(value->to_int(), -kForever, kForever)};
}

Known turns_below(Progression low, Progression high) {
  const int64_t gap = high.first - low.first;
  const int64_t closing = low.step - high.step;
  if (gap <= 0) return closing >= 0 ? Known(Progression{0}) : Known();
  return Progression{closing > 0 ? std::min((gap + closing - 1) / closing, kForever) : kForever};
}

Known combine(ScalarOp op, DType dtype, const Known& a, const Known& b) {
  const bool is_logic = dtype == DType::boolean;
  const auto is_false = [](const Known& x) { return x && x->first == 0; };
  if (op == ScalarOp::bit_and && is_logic && (is_false(a) || is_false(b))) return Progression{0};
  if (!a || !b) return {};
  if (is_logic && op == ScalarOp::bit_and) return Progression{std::min(a->first, b->first)};
  if (is_logic && op == ScalarOp::bit_or) return Progression{std::max(a->first, b->first)};
  if (is_logic) return {};
  if (op == ScalarOp::less) return turns_below(*a, *b);
  if (op == ScalarOp::less_equal) return turns_below(*a, {b->first + 1, b->step});
  if (!a->is_small() || !b->is_small()) return {};
  if (op == ScalarOp::add) return Progression{a->first + b->first, a->step + b->step};
  if (op == ScalarOp::subtract) return Progression{a->first - b->first, a->step - b->step};
  return {};
}

// A counter is carried from a constant, and each turn adds a constant to it.
Known counter(const OpenLoop& loop, ir::ValueId parameter, reference::ConstantValues& constants) {
  const RegionInput& input = loop.inputs[loop.body[parameter].as<ir::Parameter>().index];
  if (input.role != RegionInput::Role::carried || !is_integer(input.value.dtype())) return {};
  const Known start = constant_progression(std::get_if<Array>(&input.value.instruction().details));
  const ir::Instruction& next = loop.body[loop.body.results[input.result]];
  const int sign = next.is(ScalarOp::add) ? 1 : next.is(ScalarOp::subtract) ? -1 : 0;
  const int own = sign > 0 && next.operands[1] == parameter ? 1 : 0;
  if (!start || !start->is_small() || sign == 0 || next.operands[own] != parameter) return {};
  const Known step = constant_progression(constants.find(next.operands[1 - own], 1));
  return step ? Known(Progression{start->first, sign * step->first}) : Known();
}

std::vector<Known> find_progressions(const OpenLoop& loop) {
  reference::ConstantValues constants(loop.body);
  std::vector<Known> known(loop.body.size());
  for (ir::ValueId id = 0; id < loop.body.size(); ++id) {
    const ir::Instruction& instruction = loop.body[id];
    const std::vector<ir::ValueId>& x = instruction.operands;
    const DType dtype = instruction.type.dtype;
    if (instruction.type.shape.rank() > 0 || !(is_integer(dtype) || dtype == DType::boolean))
      continue;
    if (instruction.opcode == ir::Opcode::parameter) {
      known[id] = counter(loop, id, constants);
    } else if (const Array* value = constants.find(id, 1)) {
      known[id] = constant_progression(value);
    } else if (instruction.opcode == ir::Opcode::elementwise && x.size() == 2) {
      known[id] =
          combine(instruction.as<ScalarOp>(), loop.body[x[0]].type.dtype, known[x[0]], known[x[1]]);
    }
  }
  return known;
}

void replace_counter(OpenLoop& loop, RegionInput& input, Progression values) {
  const int64_t turns = loop.turns.value();
  const DType dtype = input.value.dtype();
  ir::Builder& outer = input.value.builder();
  loop.known[input.result] = outer.constant(Array::from_ints(dtype, {values.at(turns)}, {}));
  if (turns > kMostCounterRows) return;
  Ints rows(turns);
  for (int64_t turn = 0; turn < turns; ++turn) rows[turn] = values.at(turn);
  if (loop.is_reversed) std::ranges::reverse(rows);
  input = {RegionInput::Role::row, outer.constant(Array::from_ints(dtype, rows))};
}

}  // namespace

void count_turns(OpenLoop& loop) {
  const Known starts =
      constant_progression(std::get_if<Array>(&loop.inputs[0].value.instruction().details));
  const std::vector<Known> known = find_progressions(loop);
  const Known goes_on = known[loop.body.results[loop.inputs[0].result]];
  if (!starts || starts->first == 0 || !goes_on || goes_on->first >= kLargestCount) return;
  const int64_t turns = goes_on->first + 1;
  const auto overflows = [&](const Known& x) {
    return x && x->step != 0 && (!x->is_small() || std::abs(x->at(turns)) > kLargestCount);
  };
  if (std::ranges::any_of(known, overflows)) return;
  loop.turns = turns;

  // A loop that mostly counts down, as that of a gradient, then finds its rows in their order.
  const auto is_carried = [](const RegionInput& input) { return input.result >= 0; };
  loop.is_reversed =
      std::ranges::count_if(loop.inputs, is_carried) == std::ssize(loop.body.results) &&
      std::ranges::count_if(known, [](const Known& x) { return x && x->step < 0; }) >
          std::ranges::count_if(known, [](const Known& x) { return x && x->step > 0; });
  for (ir::ValueId id = 0; id < loop.body.size(); ++id) {
    const auto* parameter = std::get_if<ir::Parameter>(&loop.body[id].details);
    if (const Known& values = known[id]; parameter != nullptr && values)
      replace_counter(loop, loop.inputs[parameter->index], *values);
  }
}

}  // namespace rillet::compiler
