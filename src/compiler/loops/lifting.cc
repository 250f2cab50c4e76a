#include <algorithm>

#include "compiler/loops/open_loop.h"

namespace rillet::compiler {
namespace {

using ir::Instruction;
using ir::Opcode;
using ir::Value;
using ir::ValueId;

// With more rows than this, a turn's own product already makes good use of the weights.
constexpr int64_t kMostRowsToBatch = 24;
constexpr size_t kLargestBatchedBytes = size_t{32} << 20U;
// Of the indices that a turn derives from its counters.
constexpr int64_t kMostIndices = 32;

// Whether the region is a loop that takes at least one turn.
bool always_runs(const OpenLoop& loop) {
  if (loop.turns) return true;
  if (loop.inputs.empty() || loop.inputs[0].result < 0) return false;
  const auto* starts = std::get_if<Array>(&loop.inputs[0].value.instruction().details);
  return starts != nullptr && starts->to_int() != 0;
}

// Enough to convert and pack the largest weight that the region reads, even from four bits.
size_t most_speculative_bytes(const ir::Module& region) {
  size_t largest = size_t{128} << 10U;
  for (const Instruction& instruction : region.instructions) {
    if (instruction.opcode == Opcode::parameter || instruction.opcode == Opcode::constant)
      largest = std::max(largest, instruction.type.bytes());
  }
  return 10 * largest;
}

// Its time may grow faster than its operands. A back end's packing has only one.
bool is_product(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  return opcode == Opcode::dot || opcode == Opcode::convolution ||
         opcode == Opcode::convolution_input_gradient ||
         opcode == Opcode::convolution_filter_gradient ||
         (opcode == Opcode::custom && instruction.operands.size() > 1);
}

// All that could move is written outside, and what turns out not to be needed is dead code.
class Lifter {
 public:
  Lifter(OpenLoop& loop, ir::Builder& outer, reference::ConstantValues& constants)
      : loop_(loop), outer_(outer), constants_(constants), turns_(loop.turns.value_or(1)) {
    for (const Instruction& instruction : loop.body.instructions)
      outside_.push_back(write_outside(instruction));
  }

  void lift_work(NarrowWeights narrow) {
    const std::vector<bool> stays = narrow == NarrowWeights::stay
                                        ? work_on_narrow_weights()
                                        : std::vector<bool>(loop_.body.size());
    for (ValueId id = 0; id < loop_.body.size(); ++id) {
      Instruction& instruction = loop_.body.instructions[id];
      const RegionInput& lifted = outside_[id];
      if (always_passes(instruction)) {
        instruction = {Opcode::constant, instruction.type, {}, Array(instruction.type)};
      } else if (lifted.role != kStays && !stays[id] && is_worth_moving(instruction, lifted)) {
        const int index = static_cast<int>(loop_.inputs.size());
        instruction = {Opcode::parameter, instruction.type, {}, ir::Parameter{index}};
        instruction.variability =
            lifted.role == Role::row ? ir::Variability::varying : ir::Variability::stable;
        loop_.inputs.push_back({lifted.role, lifted.value});
      }
    }
  }

  void lift_results() {
    for (int result = 0; result < std::ssize(loop_.known); ++result) {
      const RegionInput& rows = outside_[loop_.body.results[result]];
      const bool is_carried = std::ranges::count(loop_.inputs, result, &RegionInput::result) > 0;
      if (is_carried || rows.role == kStays || loop_.known[result].defined()) continue;
      loop_.known[result] = rows.role == Role::row
                                ? rows.value
                                : reshape(rows.value, Shape{1}.concat(rows.value.shape()));
    }
  }

 private:
  using Role = RegionInput::Role;
  static constexpr Role kStays = Role::carried;

  // What leads from a weight of bytes or half floats to the products that read it.
  std::vector<bool> work_on_narrow_weights() const {
    std::vector<bool> found(loop_.body.size());
    for (ValueId id = 0; id < loop_.body.size(); ++id) {
      const Instruction& instruction = loop_.body[id];
      if (outside_[id].role != Role::invariant || is_product(instruction)) continue;
      const DType dtype = instruction.type.dtype;
      const bool is_narrow = dtype == DType::int8 || dtype == DType::uint8 || is_half(dtype);
      found[id] = instruction.operands.empty()
                      ? is_narrow && instruction.type.shape.rank() >= 2
                      : std::ranges::any_of(instruction.operands,
                                            [&](ValueId operand) { return found[operand]; });
    }
    return found;
  }

  bool holds_indices(Value rows) const {
    return rows.instruction().variability == ir::Variability::constant &&
           rows.size() <= kMostIndices * turns_;
  }

  bool is_worth_moving(const Instruction& instruction, const RegionInput& lifted) const {
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::parameter || opcode == Opcode::constant || opcode == Opcode::broadcast ||
        instruction.is_alias()) {
      return false;
    }
    if (lifted.role == Role::invariant || opcode == Opcode::dot) return true;
    const ir::Module& outer = outer_.module();
    const ValueId source = outside_[instruction.operands[0]].value.id();
    return holds_indices(lifted.value) ||
           outer.storage_of(lifted.value.id()) == outer.storage_of(source);
  }

  bool always_passes(const Instruction& call) {
    if (call.opcode != Opcode::host_call || !call.host_call().only_checks) return false;
    const auto is_known = [&](ValueId id) {
      return outside_[id].role != kStays && holds_indices(outside_[id].value);
    };
    if (!std::ranges::all_of(call.operands, is_known)) return false;
    std::vector<Array> operands(call.operands.size());
    try {
      for (int64_t turn = 0; turn < turns_; ++turn) {
        for (size_t i = 0; i < operands.size(); ++i) {
          const RegionInput& input = outside_[call.operands[i]];
          const Shape& shape = loop_.body[call.operands[i]].type.shape;
          const int64_t row = input.role == Role::row ? turn : 0;
          operands[i] = constants_.of(input.value.id()).view(row * shape.num_elements(), shape);
        }
        call.host_call().function(operands, {});
      }
    } catch (const Error&) {
      return false;  // It fails in its own turn, after the effects of those before.
    }
    return true;
  }

  RegionInput write_outside(Instruction instruction) {
    if (instruction.opcode == Opcode::parameter)
      return loop_.inputs[instruction.as<ir::Parameter>().index];
    Role role = instruction.is_call() ? kStays : Role::invariant;
    for (const ValueId operand : instruction.operands)
      role = std::min(role, outside_[operand].role);
    if (role == Role::invariant && is_speculative_ &&
        (is_product(instruction) || instruction.type.bytes() > most_speculative_bytes_)) {
      return {kStays, {}};
    }
    if (role == Role::invariant) {
      for (ValueId& operand : instruction.operands) operand = outside_[operand].value.id();
      return {role, outer_.add(std::move(instruction))};
    }
    const Value rows = role == Role::row ? for_all_turns(std::move(instruction)) : Value();
    return {rows.defined() ? Role::row : kStays, rows};
  }

  // The instruction's results in all turns, stacked. Undefined if there is no rule for that.
  Value for_all_turns(Instruction instruction) {
    const Opcode opcode = instruction.opcode;
    const Shape shape = Shape{turns_}.concat(instruction.type.shape);
    const RegionInput& first = outside_[instruction.operands[0]];
    const RegionInput& last = outside_[instruction.operands.back()];
    if (opcode == Opcode::reshape) return reshape(first.value, shape);
    const bool picks_rows = opcode == Opcode::gather && first.role == Role::invariant &&
                            first.value.dim(0) * first.value.dim(1) == 1;
    if (picks_rows && counts_to(first.value.dim(2), last.value, constants_))
      return reshape(first.value, shape);
    if (instruction.type.bytes() > kLargestBatchedBytes / turns_) return {};
    if (picks_rows) return reshape(gather(first.value, last.value, 2), shape);
    if (opcode == Opcode::dot && shape.rank() == 3 && shape[1] <= kMostRowsToBatch &&
        last.role == Role::invariant && !instruction.as<ir::Dot>().transpose_a) {
      const Value rows = reshape(first.value, {turns_ * shape[1], first.value.dim(-1)});
      return reshape(dot(rows, last.value, instruction.as<ir::Dot>()), shape);
    }
    if (auto* slice = std::get_if<ir::Slice>(&instruction.details)) {
      slice->starts.insert(slice->starts.begin(), 0);
      slice->strides.insert(slice->strides.begin(), 1);
    } else if (opcode == Opcode::concat) {
      ++std::get<ir::Axes>(instruction.details).axes[0];
    } else if (opcode != Opcode::elementwise && opcode != Opcode::broadcast) {
      return {};
    }
    for (ValueId& id : instruction.operands)
      id = broadcast_to(outside_[id].value, Shape{turns_}.concat(loop_.body[id].type.shape)).id();
    instruction.type.shape = shape;
    return outer_.add(std::move(instruction));
  }

  OpenLoop& loop_;
  ir::Builder& outer_;
  reference::ConstantValues& constants_;
  int64_t turns_;
  // Work that leaves a region which may not run is done in vain, so only cheap work does.
  bool is_speculative_ = !always_runs(loop_);
  size_t most_speculative_bytes_ = most_speculative_bytes(loop_.body);
  // For each instruction of the body, its value or its stacked values outside.
  std::vector<RegionInput> outside_;
};

}  // namespace

void lift_work(OpenLoop& loop, ir::Builder& outer, reference::ConstantValues& constants,
               NarrowWeights narrow) {
  Lifter lifter(loop, outer, constants);
  lifter.lift_work(narrow);
  lifter.lift_results();
}

void lift_results(OpenLoop& loop, ir::Builder& outer, reference::ConstantValues& constants) {
  Lifter(loop, outer, constants).lift_results();
}

bool counts_to(int64_t count, Value value, reference::ConstantValues& constants) {
  const Array* known = value.size() == count ? constants.find(value.id(), count) : nullptr;
  int64_t next = 0;
  return known != nullptr &&
         std::ranges::all_of(known->to_ints(), [&](int64_t index) { return index == next++; });
}

}  // namespace rillet::compiler
