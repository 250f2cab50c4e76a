#include "runtime/lowering/specializer.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>

#include "runtime/lowering/lowering.h"

namespace rillet {
namespace {

using ir::Value;

// A usual ratio, which spares the module most of its growing.
constexpr size_t kInstructionsPerNode = 3;
// A segment may end long before its limit, and then so may each of the next.
constexpr int kMostNodesExpected = 4096;
constexpr int64_t kLargestFixed = 256;

// The tensors and variables of a segment under construction, and what it assumes about them.
class SegmentState final : public LoweringScope {
 public:
  SegmentState(const Schedule& schedule, int start, size_t nodes, const Frame& frame,
               SlotMap& slots, const HostEnvironment& environment, Mode mode)
      : LoweringScope(schedule, environment, mode),
        tensors{schedule, start, std::bind_front(&SegmentState::import, this)},
        schedule_(schedule),
        start_(start),
        frame_(frame),
        slots_(slots) {
    builder.module().instructions.reserve(kInstructionsPerNode * nodes);
    tensors.values.reserve(2 * nodes);
  }

  const Array& force(Value value) override {
    if (const Array* known = constant(value, INT64_MAX)) return *known;
    Segment::Input* input = input_behind(value);
    lowering_needs(input != nullptr && mode != Mode::prepared);
    const Array& present = frame_[input->slot];
    if (bind_variable(value) == nullptr)
      input->value = present.is_owned() ? present : present.clone();
    return present;
  }

  std::optional<Type> held_type(Value handle) override {
    const Tracked* tracked = bind_variable(handle);
    if (tracked == nullptr) return std::nullopt;
    return tracked->current.defined()    ? tracked->current.type()
           : tracked->use.type == Type() ? tracked->state->declared()
                                         : tracked->use.type;
  }

  Value read(const std::shared_ptr<VariableState>& variable) override {
    Tracked& tracked = track(variable, -1);
    if (tracked.current.defined()) return tracked.current;
    if (tracked.use.type == Type()) variable->fail_uninitialized();
    tracked.use.parameter = segment_.parameter_count++;
    return tracked.initial = tracked.current =
               builder.parameter(tracked.use.type, ir::Variability::stable);
  }

  void write(const std::shared_ptr<VariableState>& variable, Value value) override {
    variable->check_dtype(value.type());
    Tracked& tracked = track(variable, -1);
    tracked.current = value;
    tracked.is_written = true;
  }

  Segment finish(int end, const compiler::Device& device) {
    segment_.end = end;
    std::vector<Value> results = export_tensors(end);
    std::vector<compiler::Donation> donations = release_inputs(end);
    for (Tracked& tracked : variables_) {
      if (tracked.is_written) {
        tracked.use.result = static_cast<int>(results.size());
        results.push_back(tracked.current);
      }
      if (tracked.is_written && tracked.initial.defined()) {
        builder.module().instructions[tracked.initial.id()].variability = ir::Variability::varying;
        donations.push_back({tracked.use.parameter, tracked.use.result});
      }
      segment_.variables.push_back(tracked.use);
    }
    segment_.result_count = static_cast<int>(results.size());
    if (end > start_) {
      segment_.program = std::make_unique<const compiler::Program>(
          builder.finish(results), segment_.parameter_count, device, donations);
    }
    return std::move(segment_);
  }

  LoweredTensors tensors;

 private:
  struct Tracked {
    std::shared_ptr<VariableState> state;
    Segment::VariableUse use;
    Value initial;
    Value current;
    bool is_written = false;
  };

  Value import(TensorId id) {
    const Slot slot = slots_.slot_of(id);
    const Array& value = frame_[slot];
    imported_.push_back(id);
    Segment::Input& input = segment_.inputs.emplace_back(slot, value.type(), value.stamp() != 0);
    if (!value.defined()) return {};
    // An earlier segment may have got to a part of this one's shape arithmetic, which must still
    // fold.
    if (schedule_.tensors[id].is_fixed && !holds_objects(value.dtype()) &&
        value.size() <= kLargestFixed)
      return builder.constant(input.value = value.clone());
    input.parameter = segment_.parameter_count++;
    const Value parameter = builder.parameter(
        value.type(), input.is_stable ? ir::Variability::stable : ir::Variability::varying);
    input_of_parameter_[parameter.id()] = segment_.inputs.size() - 1;
    return parameter;
  }

  Segment::Input* input_behind(Value value) {
    const auto found = input_of_parameter_.find(value.id());
    return found == input_of_parameter_.end() ? nullptr : &segment_.inputs[found->second];
  }

  Tracked* bind_variable(Value handle) {
    if (handle.dtype() != DType::resource) return nullptr;
    const Segment::Input* input = input_behind(handle);
    const Array* value = input != nullptr ? &frame_[input->slot] : constant(handle, 1);
    const std::shared_ptr<VariableState> variable =
        value != nullptr ? variable_in(*value) : nullptr;
    if (variable == nullptr) return nullptr;

    const Slot slot = input != nullptr ? input->slot : -1;
    Tracked& tracked = track(variable, slot);
    if (tracked.use.slot == slot) return &tracked;
    // The variable has been reached before by another way, so that must always be so.
    if (slot < 0) {
      pin(tracked.use.slot);
    } else if (tracked.use.slot < 0) {
      pin(slot);
    } else {
      segment_.aliases.emplace_back(slot, tracked.use.slot);
    }
    return &tracked;
  }

  void pin(Slot slot) {
    for (Segment::Input& input : segment_.inputs) {
      if (input.slot == slot) input.value = frame_[slot];
    }
  }

  Tracked& track(const std::shared_ptr<VariableState>& variable, Slot slot) {
    Tracked*& tracked = tracked_[variable.get()];
    if (tracked != nullptr) return *tracked;
    const std::lock_guard lock(variable->mutex());
    const Segment::VariableUse use{slot < 0 ? variable : nullptr, slot,
                                   variable->locked_value().type()};
    return *(tracked = &variables_.emplace_back(variable, use));
  }

  // The values that later nodes read.
  std::vector<Value> export_tensors(int end) {
    std::vector<Value> results;
    const auto consider = [&](TensorId id) {
      if (id < 0 || schedule_.tensors[id].last_use < end || !tensor(tensors, id).defined()) return;
      segment_.outputs.push_back(slots_.slot_of(id));
      results.push_back(tensor(tensors, id));
    };
    for (int position = start_; position < end; ++position) {
      const ScheduledNode& entry = schedule_.nodes[position];
      for (int i = 0; i < entry.num_outputs(); ++i) consider(entry.first_output + i);
      consider(entry.token);
    }
    return results;
  }

  // The inputs that no later node reads. A stamp promises that the elements stay as they are.
  std::vector<compiler::Donation> release_inputs(int end) {
    std::vector<compiler::Donation> donations;
    for (size_t i = 0; i < imported_.size(); ++i) {
      const Segment::Input& input = segment_.inputs[i];
      if (schedule_.tensors[imported_[i]].last_use >= end) continue;
      segment_.released.push_back(input.slot);
      if (input.parameter >= 0 && !input.is_stable) donations.push_back({input.parameter});
    }
    return donations;
  }

  const Schedule& schedule_;
  int start_;
  const Frame& frame_;
  SlotMap& slots_;

  Segment segment_;
  std::vector<TensorId> imported_;
  std::unordered_map<ir::ValueId, size_t> input_of_parameter_;
  std::deque<Tracked> variables_;
  std::unordered_map<const VariableState*, Tracked*> tracked_;
};

}  // namespace

Segment specialize(const Schedule& schedule, int start, int limit, const Frame& frame,
                   SlotMap& slots, const HostEnvironment& environment,
                   const compiler::Device& device, LoweringScope::Mode mode) {
  SegmentState state(schedule, start, std::min(limit - start, kMostNodesExpected), frame, slots,
                     environment, mode);
  int end = start;
  try {
    while (end < limit) end = state.lower(state.tensors, end);
  } catch (const CannotLower&) {
    if (mode == LoweringScope::Mode::prepared) throw;
  } catch (const Error&) {
    // Earlier nodes run first, so that an assertion among them gets to explain the fault.
    if (end == start || mode == LoweringScope::Mode::prepared) throw;
  }
  return state.finish(end, device);
}

}  // namespace rillet
