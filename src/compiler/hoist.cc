#include "compiler/hoist.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "compiler/passes.h"

namespace rillet::compiler {
namespace {

using ir::Instruction;
using ir::Opcode;
using ir::ValueId;

// A cached value may be small, or in proportion to the weights that it comes from. A large one
// made from nothing, such as a ramp or a mask, is cheaper to compute than to keep.
constexpr size_t kAlwaysCachedBytes = size_t{256} << 10U;
constexpr size_t kLargestGrowth = 8;

bool is_leaf(const Instruction& instruction) {
  return instruction.opcode == Opcode::parameter || instruction.opcode == Opcode::constant;
}

// Cheaper to do than to look up. Cached, a loop's counter would stay stable and miss on every turn.
bool is_scalar_arithmetic(const Instruction& instruction) {
  return instruction.opcode == Opcode::elementwise && instruction.type.shape.num_elements() == 1;
}

void become_parameter(Instruction& instruction, int index) {
  instruction = {Opcode::parameter, instruction.type, {}, ir::Parameter{index}};
  instruction.variability = ir::Variability::stable;
}

// A loop often packs a weight that is also packed ahead of it. A weight with one reader can be
// evicted.
void merge_equal_packings(ir::Module& module) {
  std::map<std::pair<ValueId, std::string>, ValueId> known;
  for (ValueId id = 0; id < module.size(); ++id) {
    Instruction& packing = module.instructions[id];
    if (packing.opcode != Opcode::custom || packing.variability == ir::Variability::varying ||
        !packing.custom().only_rearranges())
      continue;
    const auto [first, is_new] = known.try_emplace(
        {module.storage_of(packing.operands[0]), packing.custom().describe()}, id);
    if (is_new || module[first->second].type != packing.type) continue;
    packing.opcode = Opcode::reshape;
    packing.operands = {first->second};
    packing.details = {};
  }
}

class Hoister {
 public:
  explicit Hoister(ir::Module module)
      : module_(std::move(module)), values_(module_.size()), groups_(module_.size()) {
    std::iota(groups_.begin(), groups_.end(), 0);
  }

  Hoisted run(int parameter_count) {
    classify();
    choose();
    std::map<ValueId, std::vector<ValueId>> members;
    for (ValueId id = 0; id < module_.size(); ++id) {
      if (values_[id].is_hoisted) members[group_of(id)].push_back(id);
    }
    Hoisted result;
    count_readers_of_leaves();
    for (const auto& [group, ids] : members) result.parts.push_back(build_part(ids));
    for (const auto& [group, ids] : members) {
      for (const ValueId id : ids) {
        if (values_[id].is_cached) become_parameter(module_.instructions[id], parameter_count++);
      }
    }
    result.rest = remove_dead_code(std::move(module_));
    return result;
  }

 private:
  struct Facts {
    bool is_movable = false;
    bool is_free = false;  // A view or a pattern, which costs a run nothing.
    size_t source_bytes = 0;
    bool is_needed_by_rest = false;
    bool is_cached = false;
    bool is_hoisted = false;
    int hoisted_readers = 0;  // Of a leaf, through any views.
  };

  void classify() {
    for (ValueId id = 0; id < module_.size(); ++id) {
      const Instruction& instruction = module_[id];
      Facts& facts = values_[id];
      facts.is_movable = instruction.variability != ir::Variability::varying;
      if (!facts.is_movable) continue;
      for (const ValueId operand : instruction.operands) {
        facts.is_movable = facts.is_movable && values_[operand].is_movable;
        facts.source_bytes = std::max(facts.source_bytes, values_[operand].source_bytes);
      }
      if (is_leaf(instruction)) facts.source_bytes = instruction.type.bytes();
      facts.is_free =
          is_leaf(instruction) || instruction.is_alias() || instruction.opcode == Opcode::broadcast;
      const size_t limit = std::max(kAlwaysCachedBytes, kLargestGrowth * facts.source_bytes);
      const bool is_exempt = facts.is_free || instruction.opcode == Opcode::custom ||
                             instruction.opcode == Opcode::next_result;
      if (!is_exempt && instruction.type.bytes() > limit) facts.is_movable = false;
    }
  }

  // From the results backwards: the first costly movable value on each path is cached, and all
  // that leads to it moves.
  void choose() {
    for (const ValueId result : module_.results) values_[result].is_needed_by_rest = true;
    for (ValueId id = module_.size() - 1; id >= 0; --id) {
      Facts& facts = values_[id];
      if (module_[id].has_effect()) facts.is_needed_by_rest = true;
      facts.is_cached = facts.is_needed_by_rest && facts.is_movable && !facts.is_free &&
                        !is_scalar_arithmetic(module_[id]);
      facts.is_hoisted = (facts.is_hoisted || facts.is_cached) && !is_leaf(module_[id]);
      for (const ValueId operand : module_[id].operands) {
        if (facts.is_needed_by_rest && !facts.is_cached) values_[operand].is_needed_by_rest = true;
        if (facts.is_hoisted) values_[operand].is_hoisted = true;
      }
    }
    for (ValueId id = 0; id < module_.size(); ++id) {
      Facts& facts = values_[id];
      if (module_[id].opcode == Opcode::next_result) {
        facts.is_hoisted = values_[module_[id].operands[0]].is_hoisted;
      }
      for (const ValueId operand : module_[id].operands) {
        if (facts.is_hoisted && !is_trivial(operand)) groups_[group_of(operand)] = group_of(id);
      }
    }
    for (ValueId id = 0; id < module_.size(); ++id) {
      if (is_trivial(id)) values_[id].is_hoisted = false;
    }
  }

  ValueId behind_views(ValueId id) const {
    while (values_[id].is_free && !module_[id].operands.empty()) id = module_[id].operands[0];
    return id;
  }

  // Each part gets its own copy of these, so that a shared epsilon does not tie all parts together.
  bool is_trivial(ValueId id) const { return values_[behind_views(id)].is_free; }

  void count_readers_of_leaves() {
    for (ValueId id = 0; id < module_.size(); ++id) {
      if (!values_[id].is_hoisted) continue;
      for (const ValueId operand : module_[id].operands)
        ++values_[behind_views(operand)].hoisted_readers;
    }
  }

  ValueId group_of(ValueId id) {
    while (groups_[id] != id) id = groups_[id] = groups_[groups_[id]];
    return id;
  }

  HoistedPart build_part(const std::vector<ValueId>& ids) const {
    HoistedPart part;
    std::map<ValueId, ValueId> renamed;
    for (const ValueId id : ids) {
      const ValueId copy = copy_into(part, renamed, id);
      if (values_[id].is_cached) part.module.results.push_back(copy);
    }
    return part;
  }

  // Only trivial operands are still missing, so the recursion is shallow.
  ValueId copy_into(HoistedPart& part, std::map<ValueId, ValueId>& renamed, ValueId id) const {
    if (renamed.contains(id)) return renamed[id];
    Instruction instruction = module_[id];
    for (ValueId& operand : instruction.operands) operand = copy_into(part, renamed, operand);
    if (const std::optional<HoistedPart::Argument> argument = argument_for(id)) {
      become_parameter(instruction, static_cast<int>(part.arguments.size()));
      part.arguments.push_back(*argument);
    }
    return renamed[id] = part.module.add(std::move(instruction));
  }

  std::optional<HoistedPart::Argument> argument_for(ValueId id) const {
    const Instruction& leaf = module_[id];
    const bool is_private = !values_[id].is_needed_by_rest && values_[id].hoisted_readers == 1;
    if (leaf.opcode == Opcode::parameter) return {{leaf.as<ir::Parameter>().index, {}, is_private}};
    if (leaf.opcode != Opcode::constant || !leaf.as<Array>().is_evictable()) return std::nullopt;
    return {{-1, leaf.as<Array>(), is_private}};
  }

  ir::Module module_;
  std::vector<Facts> values_;
  std::vector<ValueId> groups_;
};

}  // namespace

Hoisted hoist_stable_work(ir::Module module, int parameter_count) {
  merge_equal_packings(module);
  return Hoister(std::move(module)).run(parameter_count);
}

}  // namespace rillet::compiler
