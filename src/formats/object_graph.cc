#include "formats/object_graph.h"

#include <algorithm>
#include <set>

#include "formats/proto/checkpoint.pb.h"
#include "formats/proto/saved_model.pb.h"
#include "formats/protobuf.h"

namespace rillet::formats {
namespace {

constexpr std::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

/// Keras lists the variables that its exported functions capture under this attribute.
bool is_captured_copy(const SavedVariable* variable) {
  return variable->key.starts_with("_all_variables/");
}

}  // namespace

VariableObjects read_variable_objects(const proto::SavedObjectGraph& objects,
                                      const Checkpoint::Impl& checkpoint) {
  VariableObjects variables;
  if (objects.nodes().empty() || !checkpoint.contains(kObjectGraphKey)) return variables;
  proto::TrackableObjectGraph keys;
  parse(checkpoint.read(kObjectGraphKey).item<std::string>(), "the checkpoint's object graph",
        keys);
  for (int i = 0; i < std::min(objects.nodes_size(), keys.nodes_size()); ++i) {
    if (!objects.nodes(i).has_variable()) continue;
    const auto& variable = objects.nodes(i).variable();
    for (const auto& attribute : keys.nodes(i).attributes()) {
      variables[attribute.checkpoint_key()] = {variable.name(), variable.trainable(), i};
    }
  }
  return variables;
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
    if (group.size() != 2 || is_captured_copy(group[0]) == is_captured_copy(group[1]) ||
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
