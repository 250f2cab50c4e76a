// Finding the variables and tables of a graph that has no saver in a checkpoint.
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "models/restore.h"

namespace rillet::formats {
namespace {

struct PartName {
  std::string whole;
  int64_t number = 0;
};

/// TensorFlow 1 calls the parts of "w" "w/part_0" and so on, and their slots "w/part_0/Adam".
std::optional<PartName> as_part(const std::string& name) {
  constexpr std::string_view kMark = "/part_";
  const size_t mark = name.rfind(kMark);
  if (mark == std::string::npos) return std::nullopt;
  PartName part;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + mark + kMark.size(), end, part.number);
  if (error != std::errc() || (stop != end && *stop != '/')) return std::nullopt;
  part.whole = name.substr(0, mark).append(stop, end);
  return part;
}

/// Lays the parts end to end, in the order of their numbers, along the one axis that was cut.
void place_parts(const std::string& key, const Shape& whole,
                 const std::map<int64_t, SavedVariable*>& parts) {
  Ints start(whole.rank());
  int64_t elements = 0;
  for (const auto& [number, saved] : parts) {
    const Shape shape = saved->node->attr("shape").as_shape();
    require(shape.is_fully_known() && shape.rank() == whole.rank(),
            "'{}' has the shape {}, so it is no part of '{}', which has {}", saved->node->name,
            shape, key, whole);
    std::string sizes;
    std::string extents;
    for (int axis = 0; axis < whole.rank(); ++axis) {
      sizes += fmt::format("{} ", whole[axis]);
      extents += fmt::format("{}{},{}", axis > 0 ? ":" : "", start[axis], shape[axis]);
      if (shape[axis] != whole[axis]) start[axis] = checked_add(start[axis], shape[axis]);
    }
    *saved = {saved->node, key, sizes + extents};
    elements = checked_add(elements, shape.num_elements());
  }
  require(elements == whole.num_elements(),
          "the graph's parts of '{}' hold {} elements, but the checkpoint's shape is {}", key,
          elements, whole);
}

/// A table's keys start with its node's name, unless a saver says otherwise.
std::vector<SavedTable> stored_tables(Graph::Impl& graph, const std::vector<SavedTable>& of_savers,
                                      const Checkpoint::Impl& checkpoint) {
  std::vector<SavedTable> tables = of_savers;
  for (Node& node : graph.nodes) {
    if (node.def != nullptr && node.attrs.find("key_dtype") != nullptr) {
      tables.push_back({&node, node.name + "-keys", node.name + "-values"});
    }
  }
  std::set<const Node*> seen;
  std::erase_if(tables, [&](const SavedTable& table) {
    return !checkpoint.contains(table.keys) || !seen.insert(table.node).second;
  });
  return tables;
}

}  // namespace

RestorePlan restore_by_name(Graph::Impl& graph) {
  RestorePlan plan;
  for (Node& node : graph.nodes) {
    if (is_variable(node)) plan.variables.push_back({&node, node.name});
  }
  return plan;
}

RestorePlan restore_by_name(Graph::Impl& graph, const Checkpoint::Impl& checkpoint) {
  const RestorePlan of_savers = trace_all_restores(graph);
  std::map<const Node*, SavedVariable> by_saver;
  for (const SavedVariable& saved : of_savers.variables) {
    if (checkpoint.contains(saved.key)) by_saver.emplace(saved.node, saved);
  }
  RestorePlan plan = restore_by_name(graph);
  std::map<std::string, std::map<int64_t, SavedVariable*>> partitioned;
  for (SavedVariable& saved : plan.variables) {
    if (checkpoint.contains(saved.key)) continue;
    if (by_saver.contains(saved.node)) {
      saved = by_saver.at(saved.node);
    } else if (const auto part = as_part(saved.key); part && checkpoint.contains(part->whole)) {
      partitioned[part->whole][part->number] = &saved;
    }
  }
  const std::map<std::string, TensorSpec> specs = checkpoint.specs();
  for (const auto& [key, parts] : partitioned) place_parts(key, specs.at(key).shape, parts);
  plan.tables = stored_tables(graph, of_savers.tables, checkpoint);
  return plan;
}

}  // namespace rillet::formats
