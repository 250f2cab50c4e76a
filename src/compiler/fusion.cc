// The module is read backwards, so groups are made in reverse running order. An instruction may
// join any fusion that runs no later than its first reader, which can never make a cycle.
#include "compiler/fusion.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <unordered_map>

namespace rillet::compiler {
namespace {

// Bounds the memory of a fusion's live values, and any work that is quadratic in its length.
constexpr size_t kLongestFusion = 128;
constexpr int kNoGroup = -1;
constexpr int kCaller = -2;

// The most rows for which each row of the view reads the same row of its base, in the same way.
// If the outermost stride spans the base, the other digits cannot leave a row and stay inside.
int64_t aligned_rows(const ir::Module& module, const View& view) {
  const Extent outer = view.map.outermost();
  if (outer.size * outer.stride != module[view.base].type.shape.num_elements()) return 1;
  return outer.size;
}

// Whether neighbours in the base are far apart in the view, so that a blocked copy is faster.
bool transposes(const IndexMap& map) {
  constexpr int64_t kFarStride = 8;
  const auto is_dense = [](Extent extent) { return extent.stride == 1; };
  return std::abs(map.innermost().stride) >= kFarStride &&
         std::any_of(map.extents().begin(), map.extents().end(), is_dense);
}

class Grouping {
 public:
  Grouping(const ir::Module& module, const FusionRules& rules)
      : module_(module), rules_(rules), readers_(module.size()) {}

  std::vector<std::variant<Step, Fusion>> run() && {
    for (const ir::ValueId id : module_.results) {
      readers_[module_.storage_of(id)].last = kCaller;
    }
    for (ir::ValueId id = module_.size() - 1; id >= 0; --id) {
      if (needs_computing(id) && !add_to_fusion(id)) add_step(id);
    }
    for (auto& group : groups_) {
      if (auto* fusion = std::get_if<Fusion>(&group)) {
        std::reverse(fusion->members.begin(), fusion->members.end());
      }
    }
    std::vector<std::variant<Step, Fusion>> ordered;
    for (int group = static_cast<int>(groups_.size()) - 1; group >= 0; --group) {
      if (!merge_into_next(group)) ordered.push_back(std::move(groups_[group]));
    }
    return ordered;
  }

 private:
  struct Readers {
    int first = kNoGroup;
    // The rows that the first group may have if it computes the value, or 0 if it cannot.
    int64_t rows = 0;
    int last = kNoGroup;
  };

  // What an instruction asks of its fusion.
  struct Needs {
    int64_t rows;     // A multiple of the fusion's rows.
    int64_t largest;  // The elements of its largest value.
    bool across_rows = false;
  };

  bool needs_computing(ir::ValueId id) const {
    const ir::Opcode opcode = module_[id].opcode;
    if (module_[id].is_call()) return true;
    const bool is_given = opcode == ir::Opcode::parameter || opcode == ir::Opcode::constant ||
                          opcode == ir::Opcode::next_result;
    return !is_given && readers_[id].last != kNoGroup;
  }

  void note_read(ir::ValueId id, int group, int64_t rows) {
    if (module_[id].is_alias()) rows = 0;
    Readers& readers = readers_[module_.storage_of(id)];
    if (readers.last == kNoGroup || group < readers.last) readers.last = group;
    if (group == readers.first) {
      readers.rows = rows == 0 || readers.rows == 0 ? 0 : std::gcd(readers.rows, rows);
      return;
    }
    if (group < readers.first) return;
    readers.first = group;
    readers.rows = rows;
  }

  int add_group(std::variant<Step, Fusion> group) {
    groups_.push_back(std::move(group));
    largest_.push_back(0);
    return static_cast<int>(groups_.size()) - 1;
  }

  void add_step(ir::ValueId id) {
    const int group = add_group(rules_.step_for(id));
    for (const ir::ValueId input : std::get<Step>(groups_[group]).inputs)
      note_read(input, group, 0);
  }

  std::optional<Needs> needs_of(ir::ValueId id) const {
    const int64_t size = module_[id].type.shape.num_elements();
    if (size == 0) return std::nullopt;
    if (module_[id].opcode == ir::Opcode::elementwise || module_[id].opcode == ir::Opcode::gather)
      return Needs{size, size};
    if (module_[id].opcode != ir::Opcode::reduce) return std::nullopt;
    const auto sizes = reduction_sizes(module_, id);
    if (!sizes || sizes->reduced == 0) return std::nullopt;
    const int64_t largest = size * sizes->reduced;
    if (sizes->reduced * sizes->inner <= rules_.longest_row) return Needs{sizes->outer, largest};
    if (sizes->outer > 1 || sizes->inner > rules_.longest_row) return std::nullopt;
    return Needs{sizes->reduced, largest, true};
  }

  bool fits(int group, const Needs& needs) const {
    const Fusion* fusion = group == kNoGroup ? nullptr : std::get_if<Fusion>(&groups_[group]);
    if (fusion == nullptr || fusion->members.size() >= kLongestFusion) return false;
    const int64_t largest = std::max(largest_[group], needs.largest);
    return largest / std::gcd(fusion->rows, needs.rows) <= rules_.longest_row;
  }

  // A fusion that runs before `id` is needed and reads the same large value, directly or through
  // one more instruction. Joining it saves a pass over that value.
  int find_sibling(ir::ValueId id, const Needs& needs) const {
    if (needs.largest <= rules_.longest_row) return kNoGroup;
    int found = kNoGroup;
    const auto consider = [&](ir::ValueId operand) {
      const ir::ValueId storage = module_.storage_of(operand);
      const int group = readers_[storage].first;
      const bool is_large = module_[storage].type.shape.num_elements() == needs.largest;
      if (found == kNoGroup && is_large && group > readers_[id].first && fits(group, needs)) {
        found = group;
      }
      return storage;
    };
    for (const ir::ValueId operand : module_[id].operands) {
      const ir::Instruction& source = module_[consider(operand)];
      if (source.opcode != ir::Opcode::elementwise) continue;
      for (const ir::ValueId earlier : source.operands) consider(earlier);
    }
    return found;
  }

  // With one reader it is never stored. Any other is as quick on its own.
  bool add_gather_to_reader(ir::ValueId id) {
    const Readers readers = readers_[id];
    const int64_t size = module_[id].type.shape.num_elements();
    const Needs needs{std::gcd(size, readers.rows), size};
    if (!rules_.fuses_gathers || readers.rows == 0 || readers.last != readers.first ||
        module_[module_[id].operands[0]].type.shape.num_elements() == 0 ||
        !fits(readers.first, needs)) {
      return false;
    }
    join(readers.first, id, needs, false);
    return true;
  }

  bool add_to_fusion(ir::ValueId id) {
    if (module_[id].opcode == ir::Opcode::gather) return add_gather_to_reader(id);
    const std::optional<Needs> needs = needs_of(id);
    if (!needs || !rules_.can_fuse(id)) return false;
    const Readers readers = readers_[id];
    const Needs with_reader{std::gcd(needs->rows, readers.rows), needs->largest};
    if (!needs->across_rows && readers.rows > 0 && fits(readers.first, with_reader)) {
      join(readers.first, id, with_reader, readers.last != readers.first);
    } else {
      const int sibling = find_sibling(id, *needs);
      join(sibling != kNoGroup ? sibling : add_group(Fusion{{}, needs->rows}), id, *needs, true);
    }
    return true;
  }

  // The most rows for which a fusion can compute both a member and its operand, or 0.
  int64_t rows_for(ir::ValueId member, const View& operand) const {
    return module_[member].opcode == ir::Opcode::gather ? 0 : aligned_rows(module_, operand);
  }

  void join(int group, ir::ValueId id, const Needs& needs, bool is_stored) {
    Fusion::Member member{id, {}, is_stored};
    for (const ir::ValueId operand : module_[id].operands) {
      View view = view_of(module_, operand);
      if (module_[id].opcode == ir::Opcode::gather ||
          (needs.largest > rules_.longest_row && transposes(view.map))) {
        view = stored_view(module_, operand);
      }
      note_read(view.base, group, rows_for(id, view));
      member.operands.push_back(std::move(view));
    }
    Fusion& fusion = std::get<Fusion>(groups_[group]);
    fusion.members.push_back(std::move(member));
    fusion.rows = std::gcd(fusion.rows, needs.rows);
    largest_[group] = std::max(largest_[group], needs.largest);
  }

  // The rows that `next` may have if it also computes the members of `fusion`, or 0 if it cannot or
  // if the two pass over no large value in common.
  int64_t merged_rows(const Fusion& fusion, const Fusion& next) const {
    std::unordered_map<ir::ValueId, bool> is_member;
    for (const Fusion::Member& member : fusion.members) {
      for (const View& view : member.operands) is_member.try_emplace(view.base, false);
      is_member[member.id] = true;
    }
    int64_t rows = std::gcd(fusion.rows, next.rows);
    bool shares = false;
    for (const Fusion::Member& member : next.members) {
      for (const View& view : member.operands) {
        const auto found = is_member.find(module_.storage_of(view.base));
        if (found == is_member.end()) continue;
        shares = shares || module_[view.base].type.shape.num_elements() > rules_.longest_row;
        if (!found->second) continue;
        const int64_t aligned = rows_for(member.id, view);
        if (found->first != view.base || aligned == 0 || needs_of(view.base).value().across_rows)
          return 0;
        rows = std::gcd(rows, aligned);
      }
    }
    return shares ? rows : 0;
  }

  // A reduction across rows starts a fusion of its own, before it is known what that will read.
  bool merge_into_next(int group) {
    Fusion* fusion = std::get_if<Fusion>(&groups_[group]);
    Fusion* next = group > 0 ? std::get_if<Fusion>(&groups_[group - 1]) : nullptr;
    if (fusion == nullptr || next == nullptr || largest_[group] <= rules_.longest_row ||
        fusion->members.size() + next->members.size() > kLongestFusion) {
      return false;
    }
    const int64_t rows = merged_rows(*fusion, *next);
    if (rows == 0 || !fits(group - 1, {rows, largest_[group]})) return false;
    for (Fusion::Member& member : fusion->members) {
      if (readers_[member.id].last >= group - 1) member.is_stored = false;
    }
    next->members.insert(next->members.begin(), fusion->members.begin(), fusion->members.end());
    next->rows = rows;
    largest_[group - 1] = std::max(largest_[group - 1], largest_[group]);
    return true;
  }

  const ir::Module& module_;
  const FusionRules& rules_;
  std::vector<Readers> readers_;
  std::vector<std::variant<Step, Fusion>> groups_;
  std::vector<int64_t> largest_;
};

}  // namespace

std::optional<ReductionSizes> reduction_sizes(const ir::Module& module, ir::ValueId id) {
  const Shape& from = module[module[id].operands[0]].type.shape;
  const Shape& to = module[id].type.shape;
  ReductionSizes sizes{1, 1, 1};
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] == to[axis]) {
      (sizes.reduced == 1 ? sizes.outer : sizes.inner) *= from[axis];
    } else if (sizes.inner == 1) {
      sizes.reduced *= from[axis];
    } else {
      return std::nullopt;
    }
  }
  return sizes;
}

std::vector<std::variant<Step, Fusion>> fuse(const ir::Module& module, const FusionRules& rules) {
  return Grouping(module, rules).run();
}

}  // namespace rillet::compiler
