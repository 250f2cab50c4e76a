// What `Model::summary` tells.
#include <algorithm>
#include <unordered_set>

#include "graph/flatten.h"
#include "models/loader.h"

namespace rillet::formats {
namespace {

/// Ops that end a chain of nodes without being anyone's result.
bool is_bookkeeping(const Node& node) {
  for (const std::string_view prefix : {"Const", "Placeholder", "Var", "IsVariable", "ReadVariable",
                                        "Assign", "Apply", "Restore", "Queue", "Switch"}) {
    if (node.op.starts_with(prefix)) return true;
  }
  if (node.is(OpKind::identity) && !node.inputs.empty() && node.inputs[0].node->is(OpKind::branch))
    return true;
  return node.op.ends_with("Summary") || node.name.starts_with("save/") ||
         node.name.ends_with("/read") || node.name.starts_with("gradients/");
}

/// The placeholders, and the results that nothing uses.
Signature guess_signature(Graph::Impl& graph) {
  std::vector<bool> used(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const Output& input : node.inputs) used[input.node->id] = true;
    for (const Node* input : node.control_inputs) used[input->id] = true;
  }
  Signature signature;
  for (Node& node : graph.nodes) {
    const auto add = [&](Signature::Entries& entries, int index) {
      const Output output = Graph::Impl::output_of(node, index);
      entries[output.name()] = {output.name(),
                                {output.info().type.dtype, output.info().type.shape}};
    };
    if (node.is(OpKind::placeholder, OpKind::optional_input) && !node.name.starts_with("save/")) {
      add(signature.inputs, 0);
    }
    if (used[node.id] || is_bookkeeping(node)) continue;
    const int64_t results = node.is(OpKind::merge) ? 1 : std::ssize(node.outputs);
    for (int i = 0; i < results; ++i) add(signature.outputs, i);
  }
  return signature;
}

/// The nodes that the signatures name, or all if there is no signature.
std::vector<Node*> roots_of(const LoadedModel& model, Graph::Impl& graph) {
  std::vector<Node*> roots;
  for (const auto& [key, signature] : model.signatures) {
    for (const auto& [name, output] : signature.outputs) {
      roots.push_back(graph.output(output.tensor).node);
    }
  }
  if (model.signatures.empty()) {
    for (Node& node : graph.nodes) roots.push_back(&node);
  }
  return roots;
}

/// The pending nodes, all that they depend on, and the same in the functions that they call.
std::unordered_set<const Node*> reachable(std::vector<Node*> pending) {
  const auto enter = [&](const FunctionRef& function) {
    const Subgraph& body = function->body();
    for (const Output& output : body.outputs) pending.push_back(output.node);
    pending.insert(pending.end(), body.targets.begin(), body.targets.end());
  };
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    for (const Output& input : node->inputs) pending.push_back(input.node);
    pending.insert(pending.end(), node->control_inputs.begin(), node->control_inputs.end());
    for (const FunctionRef& function : functions_of(*node)) enter(function);
  }
  return seen;
}

}  // namespace

ModelSummary summarize(const LoadedModel& model) {
  Graph::Impl& graph = model.session.graph().impl();
  ModelSummary summary;
  if (model.signatures.empty()) summary.likely_signature = guess_signature(graph);
  for (const Variable& variable : model.variables) {
    summary.parameters += std::max<int64_t>(variable.shape().num_elements(), 0);
  }
  std::unordered_set<const Node*> needed = reachable(roots_of(model, graph));
  // The init op runs without the ops that Rillet lacks.
  for (const std::string& name : model.init_ops) {
    for (const Node* node : reachable({&graph.node(name)})) {
      if (node->def != nullptr) needed.insert(node);
    }
  }
  for (const Node* node : needed) {
    ++summary.ops[node->op];
    if (node->def == nullptr) summary.missing_ops.insert(node->op);
    if (model.variables.empty() && node->is(OpKind::constant) && !node->outputs.empty()) {
      const Array& constant = node->outputs[0].constant;
      if (is_floating(constant.dtype())) summary.parameters += constant.size();
    }
  }
  return summary;
}

}  // namespace rillet::formats
