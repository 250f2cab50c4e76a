#include "models/init_op.h"

#include <algorithm>
#include <map>

#include "core/limits.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "graph/handles.h"
#include "graph/resources.h"
#include "models/meta_graph.h"

namespace rillet::formats {
namespace {

/// The nodes that nested groups of them come down to.
std::vector<std::string> steps_of(const Graph::Impl& graph,
                                  const std::vector<std::string>& groups) {
  std::vector<const Node*> pending;
  for (const std::string& name : groups) pending.push_back(&graph.node(name));
  std::set<const Node*> seen;
  std::vector<std::string> steps;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    if (node->is(OpKind::no_op)) {
      pending.insert(pending.end(), node->control_inputs.begin(), node->control_inputs.end());
    } else {
      steps.push_back(node->name);
    }
  }
  return steps;
}

/// The checkpoint keys of each variable and table that can be changed, by the name of its state.
std::multimap<std::string, std::string> keys_by_state(const RestorePlan& plan) {
  std::multimap<std::string, std::string> keys;
  for (const SavedVariable& saved : plan.variables)
    keys.emplace(state_name(*saved.node), saved.key);
  for (const SavedTable& saved : plan.tables) {
    keys.emplace(state_name(*saved.node), saved.keys);
    keys.emplace(state_name(*saved.node), saved.values);
  }
  return keys;
}

/// A string variable may hold the path of an asset, which the init op must go on setting.
bool may_hold_path(const Node& state) {
  const Attr* dtype = state.attrs.find("dtype");
  return dtype != nullptr && dtype->as_dtype() == DType::string;
}

bool has_value(const Session& session, const Node& state) {
  const auto variable = variable_in(to_array(handle_of(session, state)));
  return variable != nullptr && variable->is_initialized();
}

bool is_needed(Graph::Impl& graph, const std::vector<Node*>& nodes, const Signatures& signatures) {
  Subgraph outputs{graph.shared_from_this()};
  for (const auto& [key, signature] : signatures) {
    for (const auto& [name, entry] : signature.outputs) {
      outputs.outputs.push_back(graph.output(entry.tensor));
    }
  }
  const std::vector<bool> needed = needed_nodes(outputs);
  return std::any_of(nodes.begin(), nodes.end(),
                     [&](const Node* node) { return needed[node->id]; });
}

}  // namespace

InitConflicts find_init_conflicts(const Session& session, const std::vector<std::string>& init_ops,
                                  const std::vector<Feed>& assets, const SupportedRun& whole,
                                  const RestorePlan& plan, bool is_editable) {
  if (whole.changed().empty()) return {};
  const std::multimap<std::string, std::string> keys = keys_by_state(plan);
  const auto is_saved = [&](const Node* state) { return keys.contains(state_name(*state)); };
  if (std::none_of(whole.changed().begin(), whole.changed().end(), is_saved)) return {};

  InitConflicts conflicts;
  const std::vector<std::string> steps = steps_of(session.graph().impl(), init_ops);
  std::vector<std::string> kept;
  for (const std::string& name : steps) {
    const SupportedRun step(session, {name}, assets);
    const std::vector<Node*>& changed = step.changed();
    const bool only_resets = step.is_whole() && !changed.empty() &&
                             std::all_of(changed.begin(), changed.end(), [&](const Node* state) {
                               return is_saved(state) && !may_hold_path(*state);
                             });
    if (is_editable && only_resets) continue;
    kept.push_back(name);
    for (const Node* state : changed) {
      for (auto [key, end] = keys.equal_range(state_name(*state)); key != end; ++key) {
        conflicts.overwritten_keys.insert(key->second);
      }
    }
  }
  if (kept.size() < steps.size()) conflicts.harmless_steps = std::move(kept);
  return conflicts;
}

std::string with_init_steps(const std::string& saved_model, const std::vector<std::string>& steps) {
  proto::SavedModel model;
  parse(saved_model, "the model's graph", model);
  proto::MetaGraphDef& meta = *model.mutable_meta_graphs(0);
  const auto& nodes = meta.graph_def().node();
  std::string name = "init_without_reset";
  while (std::any_of(nodes.begin(), nodes.end(), [&](const auto& x) { return x.name() == name; })) {
    name += "_";
  }
  proto::NodeDef& init = *meta.mutable_graph_def()->add_node();
  init.set_name(name);
  init.set_op("NoOp");
  for (const std::string& step : steps) init.add_input("^" + step);
  set_init_op(meta, name);
  return serialize(model);
}

void run_initializers(const Session& session, const std::vector<std::string>& initializers,
                      const std::vector<Feed>& assets, const Signatures& signatures) {
  Graph::Impl& graph = session.graph().impl();
  for (const std::string& name : initializers) {
    if (graph.find(name) == nullptr) continue;  // It was stripped from the graph.
    const SupportedRun step(session, {name}, assets);
    const std::vector<Node*>& changed = step.changed();
    const auto is_restored = [&](const Node* state) { return has_value(session, *state); };
    if (!changed.empty() && std::all_of(changed.begin(), changed.end(), is_restored)) continue;
    for (const auto& [state, op] : step.left_unset()) disable_state(graph, *state, op);
    const auto& nodes = step.flat_graph().nodes;
    const auto placeholders = std::count_if(
        nodes.begin(), nodes.end(), [](const Node& x) { return x.is(OpKind::placeholder); });
    if (placeholders > std::ssize(assets)) continue;  // Only its user knows what to feed it.
    try {
      step.run();
    } catch (const Error&) {
      check_stop();
      if (is_needed(graph, changed, signatures)) throw;
    }
  }
}

}  // namespace rillet::formats
