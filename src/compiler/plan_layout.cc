#include "compiler/plan_layout.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "compiler/arena.h"
#include "compiler/side_copies.h"
#include "core/device_memory.h"

namespace rillet::compiler {
namespace {

// Gives every value that a step writes a place, on each side that has it. Values that overwrite
// each other share a buffer, which is placed when it is known what becomes of the last of them.
class MemoryPlanner {
 public:
  /// `boundary` is the side of a region's parameters and results. A whole plan has none.
  MemoryPlanner(const ir::Module& module, std::span<const Donation> donations,
                std::optional<Side> boundary, PlanLayout& layout)
      : module_(module),
        boundary_(boundary),
        layout_(layout),
        homes_(module.size(), boundary.value_or(Side::host)) {
    const auto uses_device = [](const Step& step) { return step.writes == Side::device; };
    host_.resize(module.size());
    if (boundary == Side::device || std::ranges::any_of(layout.steps, uses_device))
      device_.resize(module.size());
    find_last_uses();
    for (const auto& [parameter, result] : donations) {
      is_variable_[parameter] = result >= 0;
      if (result < 0) continue;
      const ir::ValueId id = module.results[result];
      storage(id, home_of(id)).variable = parameter;
    }
  }

  void plan() {
    place_sources();
    for (int index = 0; index < std::ssize(layout_.steps); ++index) place_step(index);
    for (const ir::ValueId id : module_.results) {
      layout_.results.push_back({place_of(id, home_of(id)), module_[id].type});
    }
    layout_.arena_bytes = settle(Side::host);
    layout_.device_arena_bytes = settle(Side::device);
    const auto resolve = [&](Place& place) {
      if (place.kind == Place::Kind::arena) place = buffers_[place.index].place;
    };
    std::ranges::for_each(layout_.arguments, resolve);
    std::ranges::for_each(layout_.results, resolve, &PlanLayout::Result::place);
  }

 private:
  struct Storage {
    /// Until the end, a place in the arena has the number of a buffer.
    Place place;
    int last_use = -1;
    bool is_result = false;
    bool is_overwritten = false;
    /// The parameter that holds the old value of the variable whose new value this is.
    int variable = -1;
  };

  struct Buffer {
    Lifetime lifetime;
    Place place;
    /// The parameter that its first value overwrites.
    int donor = -1;
    /// Its last value, or -1 for scratch memory.
    ir::ValueId value = -1;
  };

  Storage& storage(ir::ValueId id, Side side) {
    return (side == Side::host ? host_ : device_)[module_.storage_of(id)];
  }
  Side& home_of(ir::ValueId id) { return homes_[module_.storage_of(id)]; }

  Place place_of(ir::ValueId id, Side side) {
    const Place place = storage(id, side).place;
    if (place.kind == Place::Kind::nowhere) {
      fail(ErrorCode::internal, "no step computes %{}, a {}", id, describe(module_[id]));
    }
    return place;
  }

  void find_last_uses() {
    for (int index = 0; index < std::ssize(layout_.steps); ++index) {
      const Step& step = layout_.steps[index];
      for (const ir::ValueId input : step.inputs) storage(input, step.reads).last_use = index;
      if (step.may_take_long) layout_.first_final_step = index + 1;
      if (!step.is_on_device()) continue;
      for (const ir::ValueId output : step.outputs) home_of(output) = Side::device;
    }
    for (const ir::ValueId result : module_.results)
      storage(result, home_of(result)).is_result = true;
  }

  // An array can give its elements to either side.
  void place_sources() {
    for (ir::ValueId id = 0; id < module_.size(); ++id) {
      const ir::Instruction& instruction = module_[id];
      Storage& source = host_[id];
      if (instruction.opcode == ir::Opcode::parameter) {
        const auto index = static_cast<size_t>(instruction.as<ir::Parameter>().index);
        source.place = {Place::Kind::parameter, Side::host, index};
      } else if (instruction.opcode == ir::Opcode::constant) {
        source.place = {Place::Kind::constant, Side::host, layout_.constants.size()};
        layout_.constants.push_back(instruction.as<Array>());
      }
      if (source.place.kind == Place::Kind::nowhere || device_.empty()) continue;
      device_[id].place = {source.place.kind, Side::device, source.place.index};
      // If the device overwrote it, what the host has read would be out of date.
      if (!boundary_) device_[id].is_result = source.is_result || source.last_use >= 0;
    }
  }

  void place_step(int index) {
    const Step& step = layout_.steps[index];
    for (const ir::ValueId input : step.inputs)
      layout_.arguments.push_back(place_of(input, step.reads));
    for (int output = 0; output < std::ssize(step.outputs); ++output) {
      layout_.arguments.push_back(storage(step.outputs[output], step.writes).place =
                                      place_output(index, output));
    }
    layout_.arguments.push_back(step.scratch_bytes > 0
                                    ? new_buffer(step.writes, {step.scratch_bytes, index, index})
                                    : Place{});
  }

  Place place_output(int index, int output) {
    const Step& step = layout_.steps[index];
    const ir::ValueId id = step.outputs[output];
    const Storage& value = storage(id, step.writes);
    const Storage* input = overwrite(index, output, [&](const Place& place) {
      return is_worth_overwriting(place, value, step);
    });
    const bool continues = input != nullptr && input->place.kind == Place::Kind::arena;
    const Place place =
        continues ? input->place : new_buffer(step.writes, {module_[id].type.bytes(), index});
    Buffer& buffer = buffers_[place.index];
    if (input != nullptr && !continues) buffer.donor = static_cast<int>(input->place.index);
    buffer.lifetime.last_step = std::max(index, value.last_use);
    buffer.value = id;
    return place;
  }

  // An update saves a copy wherever it is. Other steps only save memory, so with them temporaries
  // keep to the arena, and a variable holds nothing but its own values.
  bool is_worth_overwriting(const Place& place, const Storage& value, const Step& step) const {
    if (place.kind == Place::Kind::arena)
      return step.updates || value.is_result == (buffers_[place.index].donor >= 0);
    if (place.kind != Place::Kind::parameter) return false;
    const auto donation = is_variable_.find(static_cast<int>(place.index));
    if (!boundary_ && donation == is_variable_.end()) return false;
    if (!value.is_result) return step.updates;
    return boundary_ || value.variable == (donation->second ? donation->first : -1);
  }

  // Claims an input of the step that this output may overwrite, if one lies in a suitable place.
  template <class Predicate>
  const Storage* overwrite(int index, int output, const Predicate& suitable) {
    const Step& step = layout_.steps[index];
    for (const Step::Reuse& reuse : step.reuses) {
      if (reuse.output != output) continue;
      const ir::ValueId id = step.inputs[reuse.input];
      Storage& input = storage(id, step.reads);
      const bool is_free = input.last_use == index && !input.is_result && !input.is_overwritten;
      if (is_free && suitable(input.place) && is_only_read_as_allowed(step, output, input) &&
          module_[id].type.bytes() == module_[step.outputs[output]].type.bytes()) {
        input.is_overwritten = true;
        return &input;
      }
    }
    return nullptr;
  }

  // A step may see the same memory through a second input, which it reads in another order.
  bool is_only_read_as_allowed(const Step& step, int output, const Storage& value) {
    for (int input = 0; input < std::ssize(step.inputs); ++input) {
      const auto allows = [&](Step::Reuse reuse) {
        return reuse.output == output && reuse.input == input;
      };
      if (&storage(step.inputs[input], step.reads) == &value &&
          std::none_of(step.reuses.begin(), step.reuses.end(), allows)) {
        return false;
      }
    }
    return true;
  }

  Place new_buffer(Side side, Lifetime lifetime) {
    if (side == Side::device) lifetime.bytes = DeviceMemory::aligned(lifetime.bytes);
    return buffers_.emplace_back(lifetime, Place{Place::Kind::arena, side, buffers_.size()}).place;
  }

  // Makes the buffer separate if it must be, or if that lets it take its donor's memory.
  bool set_apart(Buffer& buffer) {
    if (buffer.value < 0) return false;
    const Type& type = module_[buffer.value].type;
    const Storage& last = storage(buffer.value, buffer.place.side);
    const bool is_variable = buffer.donor >= 0 && !boundary_ && is_variable_.at(buffer.donor);
    const bool is_early = std::cmp_less(buffer.lifetime.first_step, layout_.first_final_step);
    if (is_variable ? last.variable != buffer.donor || is_early : boundary_ && !last.is_result)
      buffer.donor = -1;
    if (!last.is_result && buffer.donor < 0 && !holds_objects(type.dtype)) return false;
    buffer.place = {Place::Kind::separate, buffer.place.side, layout_.separates.size()};
    layout_.separates.push_back({type, buffer.place.side, buffer.donor, is_variable});
    return true;
  }

  // Places one side's buffers, and gives the size of its arena.
  size_t settle(Side side) {
    std::vector<Buffer*> inside;
    std::vector<Lifetime> lifetimes;
    for (Buffer& buffer : buffers_) {
      if (buffer.place.side == side && !set_apart(buffer))
        lifetimes.push_back(inside.emplace_back(&buffer)->lifetime);
    }
    const ArenaLayout arena = lay_out_arena(lifetimes);
    for (size_t i = 0; i < inside.size(); ++i) inside[i]->place.index = arena.offsets[i];
    return arena.bytes;
  }

  const ir::Module& module_;
  std::optional<Side> boundary_;
  PlanLayout& layout_;
  std::unordered_map<int, bool> is_variable_;  // By the parameters that are donated.
  std::vector<Storage> host_;
  std::vector<Storage> device_;
  std::vector<Buffer> buffers_;
  std::vector<Side> homes_;  // Where each value is computed.
};

PlanLayout lay_out(const ir::Module& module, const Target& target,
                   std::span<const Donation> donations, std::optional<Side> boundary) {
  PlanLayout layout{.steps = target.schedule(module)};
  if (Accelerator* accelerator = target.accelerator()) {
    layout.steps =
        insert_side_copies(module, std::move(layout.steps), *accelerator, boundary.has_value());
  }
  layout.facts = std::make_shared<std::vector<StepFacts>>(find_step_facts(module, layout.steps));
  MemoryPlanner(module, donations, boundary, layout).plan();
  return layout;
}

}  // namespace

PlanLayout lay_out(const ir::Module& module, const Target& target,
                   std::span<const Donation> donations) {
  return lay_out(module, target, donations, std::nullopt);
}

PlanLayout lay_out_region(const ir::Module& module, const Target& target) {
  return lay_out(module, target, {}, target.accelerator() != nullptr ? Side::device : Side::host);
}

}  // namespace rillet::compiler
