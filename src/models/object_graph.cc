#include "models/object_graph.h"

#include <algorithm>
#include <set>

#include "formats/tensorflow/proto/checkpoint.pb.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "formats/tensorflow/protobuf.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/flatten.h"
#include "models/object_tree.h"

namespace rillet::formats {
namespace {

/// Keras lists the variables that its exported functions capture under this attribute.
bool is_captured_copy(const std::string& key) { return key.starts_with("_all_variables/"); }

/// Which variables the outermost objects with a list of `trainable_variables` want trained, by id.
std::map<int, bool> listed_as_trainable(const proto::SavedObjectGraph& objects) {
  const ObjectTree tree(objects);
  std::map<int, bool> verdicts;
  const auto judge = [&](int owner, std::string_view name, bool trainable) {
    const std::optional<int> list = tree.child(owner, name);
    if (!list) return false;
    for (const int id : tree.children(*list)) verdicts[id] |= trainable;
    return true;
  };
  std::set<int> seen = {0};
  for (std::vector<int> pending = {0}; !pending.empty();) {
    const int id = pending.back();
    pending.pop_back();
    if (judge(id, "trainable_variables", true)) {
      judge(id, "non_trainable_variables", false);
      // Where the saved object does not say which variables are its own, all are.
      if (judge(id, "variables", false) || id != 0) continue;
      for (int other = 0; other < objects.nodes_size(); ++other) verdicts.emplace(other, false);
      break;
    }
    for (const int child : tree.children(id)) {
      if (seen.insert(child).second) pending.push_back(child);
    }
  }
  return verdicts;
}

/// Nothing names an object's node, but the graph's own calls pass it in the object's place.
std::map<int, Node*> captured_nodes(const proto::SavedObjectGraph& objects, Graph::Impl& graph) {
  std::map<std::string_view, const proto::SavedObjectGraph::Function*> functions;
  for (const auto& entry : objects.concrete_functions()) functions[entry.key()] = &entry.value();
  std::map<int, Node*> nodes;
  for (const Node& call : graph.nodes) {
    const std::vector<FunctionRef> called = functions_of(call);
    if (called.size() != 1 || !functions.contains(called[0]->name())) continue;
    const auto& ids = functions.at(called[0]->name())->bound_inputs();
    auto input = call.inputs.rbegin();
    for (auto id = ids.rbegin(); id != ids.rend() && input != call.inputs.rend(); ++id, ++input) {
      nodes.emplace(*id, input->node);
    }
  }
  return nodes;
}

/// Gives a node to each variable that no signature captures. Only the model's other functions can
/// read those, and are given them by object, so any node of the right type will do.
void add_uncaptured(const std::map<int, Type>& variables, Graph::Impl& graph,
                    const std::set<const Node*>& taken, std::map<int, Node*>& nodes) {
  std::map<std::string, std::vector<Node*>> spare;
  for (Node& node : graph.nodes) {
    if (!is_variable(node) || taken.contains(&node)) continue;
    const Type type = {node.attr("dtype").as_dtype(), node.attr("shape").as_shape()};
    spare[to_string(type)].push_back(&node);
  }
  // TensorFlow makes the nodes in the opposite order to the objects.
  for (const auto& [id, type] : variables) {
    std::vector<Node*>& fitting = spare[to_string(type)];
    if (nodes.contains(id) || fitting.empty()) continue;
    nodes[id] = fitting.back();
    fitting.pop_back();
  }
}

}  // namespace

ObjectIds find_objects(const proto::SavedObjectGraph& objects, const Checkpoint::Impl& checkpoint) {
  if (objects.nodes().empty()) return {};
  const ObjectTree tree(objects);
  ObjectIds by_path;
  for (const auto& [key, spec] : checkpoint.specs()) {
    if (const std::optional<int> id = tree.owner_of_key(key)) by_path[key] = *id;
  }
  if (!checkpoint.contains(kObjectGraphKey)) return by_path;

  // An optimiser's slots have no path. A model's own checkpoint lists the objects in the same
  // order.
  proto::TrackableObjectGraph keys;
  parse(checkpoint.read(kObjectGraphKey).item<std::string>(), "the checkpoint's object graph",
        keys);
  ObjectIds by_order = by_path;
  for (int i = 0; i < std::min(objects.nodes_size(), keys.nodes_size()); ++i) {
    for (const auto& attribute : keys.nodes(i).attributes()) {
      if (by_order.emplace(attribute.checkpoint_key(), i).first->second != i) return by_path;
    }
  }
  return by_order;
}

VariableObjects read_variable_objects(const proto::SavedObjectGraph& objects,
                                      const ObjectIds& ids) {
  if (ids.empty()) return {};
  const std::map<int, bool> listed = listed_as_trainable(objects);
  std::map<std::string_view, bool> listed_names;  // For the copies that Keras 3 does not list.
  for (const auto& [id, trainable] : listed) {
    if (objects.nodes(id).has_variable())
      listed_names[objects.nodes(id).variable().name()] |= trainable;
  }
  VariableObjects variables;
  for (const auto& [key, id] : ids) {
    if (!objects.nodes(id).has_variable()) continue;
    const auto& variable = objects.nodes(id).variable();
    bool trainable = variable.trainable();
    if (listed.contains(id)) {
      trainable = listed.at(id);
    } else if (is_captured_copy(key) && listed_names.contains(variable.name())) {
      trainable = listed_names.at(variable.name());
    }
    variables[key] = {variable.name(), trainable, id};
  }
  return variables;
}

RestorePlan restore_by_objects(const proto::SavedObjectGraph& objects, const ObjectIds& ids,
                               const Checkpoint::Impl& checkpoint, Graph::Impl& graph,
                               std::set<const Node*> others) {
  std::map<int, std::string> keys;
  std::map<int, Type> variables;
  for (const auto& [key, id] : ids) {
    if (!checkpoint.contains(key)) continue;
    keys.emplace(id, key);
    if (!objects.nodes(id).has_variable()) continue;
    const auto& variable = objects.nodes(id).variable();
    variables[id] = {to_dtype(variable.dtype()), to_shape(variable.shape())};
  }
  std::map<int, Node*> nodes = captured_nodes(objects, graph);
  for (const auto& [id, node] : nodes) others.insert(node);
  add_uncaptured(variables, graph, others, nodes);

  RestorePlan plan;
  for (const auto& [id, key] : keys) {
    if (!nodes.contains(id)) continue;
    constexpr std::string_view kTableKeys = "-keys";
    if (variables.contains(id) && is_variable(*nodes.at(id))) {
      plan.variables.push_back({nodes.at(id), key});
    } else if (key.ends_with(kTableKeys)) {
      const std::string values = key.substr(0, key.size() - kTableKeys.size()) + "-values";
      plan.tables.push_back({nodes.at(id), key, values});
    } else {
      fail(ErrorCode::unimplemented,
           "'{}' is neither a variable nor a table, and the model has no saver to restore it: "
           "export it without experimental_skip_saver",
           key);
    }
  }
  return plan;
}

void merge_twins(const std::vector<SavedVariable>& variables, const VariableObjects& objects,
                 const Checkpoint::Impl& checkpoint) {
  std::map<std::string, std::vector<const SavedVariable*>> by_object_name;
  std::set<std::string> state_names;
  for (const SavedVariable& variable : variables) {
    const auto object = objects.find(variable.key);
    if (object != objects.end()) by_object_name[object->second.name].push_back(&variable);
    state_names.insert(state_name(*variable.node));
  }
  for (const auto& [name, group] : by_object_name) {
    if (group.size() != 2 || is_captured_copy(group[0]->key) == is_captured_copy(group[1]->key) ||
        !checkpoint.stored_alike(group[0]->key, group[1]->key)) {
      continue;
    }
    // The nodes are called "Variable_3" or "dense/kernel_1", so Keras's own name is better.
    const std::string shared = state_names.contains(name) ? state_name(*group[0]->node) : name;
    for (const SavedVariable* twin : group) twin->node->attrs.set("shared_name", shared);
  }
}

void merge_originals(const std::vector<SavedVariable>& variables, const Graph::Impl& graph) {
  std::set<const Node*> restored;
  for (const SavedVariable& variable : variables) restored.insert(variable.node);
  for (const SavedVariable& copy : variables) {
    const Node* read = graph.find(copy.node->name + "/Initializer/ReadVariableOp");
    if (read == nullptr || read->inputs.empty()) continue;
    const Node* original = read->inputs[0].node;
    if (original->op == "VarHandleOp" && restored.insert(original).second)
      copy.node->attrs.set("shared_name", state_name(*original));
  }
}

}  // namespace rillet::formats
