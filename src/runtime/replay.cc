#include "runtime/replay.h"

#include <algorithm>

#include "core/exceptions.h"
#include "core/limits.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/resources.h"
#include "graph/truth.h"
#include "runtime/build_state.h"

namespace rillet {
namespace {

struct Replayed {
  std::vector<Tensor> outputs;
  Node* node = nullptr;  // In the graph being built.
  bool is_dead = false;
};

bool is_dead(const Tensor& tensor) { return !tensor.defined(); }

// Eager control flow is decided here, so that a tape sees only the ops that ran.
std::vector<Tensor> run_loop(const Node& node, std::vector<Tensor> state) {
  const Subgraph condition = flatten_alone(node.attr("cond").as_function()->body());
  const Subgraph body = flatten_alone(node.attr("body").as_function()->body());
  while (is_true(to_array(replay(condition, state).at(0)))) {
    check_stop();
    state = replay(body, state);
  }
  return state;
}

std::vector<Tensor> run_switch(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> outputs(node.outputs.size());
  outputs.at(chosen_branch(to_array(inputs.at(1)), std::ssize(outputs))) = inputs[0];
  return outputs;
}

Replayed run_merge(const std::vector<Tensor>& inputs) {
  const auto alive = std::find_if_not(inputs.begin(), inputs.end(), is_dead);
  require(alive != inputs.end(), "there is nothing to merge");
  return {{*alive, Tensor::scalar(static_cast<int32_t>(alive - inputs.begin()))},
          alive->impl().output.node};
}

Replayed run_now(const Node& node, const std::vector<Tensor>& inputs) {
  const OpKind kind = node.def->kind;
  if (kind == OpKind::constant) return {{node.attr("value").as_tensor()}};
  if (kind == OpKind::identity) return {inputs};
  if (kind == OpKind::loop && node.outputs.size() == inputs.size()) return {run_loop(node, inputs)};
  return {operation(node.op, inputs, node.attrs).outputs()};
}

Replayed add_copy(const Node& original, std::vector<Tensor> inputs, std::vector<Node*> after) {
  Node node{.name = original.name,
            .op = original.op,
            .control_inputs = std::move(after),
            .attrs = original.attrs,
            .device = original.device,
            .where = original.where,
            .choice = original.choice};
  if (original.def == &missing_op()) node.outputs = original.outputs;
  if (original.is(OpKind::constant)) {
    // The value keeps its identity, by which tapes and traces know it.
    inputs = {original.attr("value").as_tensor()};
    if (node.control_inputs.empty()) return {inputs};
    node.op = "Identity";
    node.attrs = {};
  }
  for (const Tensor& input : inputs) node.inputs.push_back(to_output(input));
  // A node in a branch that is never taken may break its rules.
  const Operation copy = add_node(std::move(node), /*is_lenient=*/true);
  require(copy.impl().outputs.size() >= original.outputs.size(), "{} '{}' lacks an attribute",
          original.op, original.name);
  return {copy.outputs(), copy.impl().node};
}

Replayed replay_node(const Node& node, std::vector<Tensor> inputs, std::vector<Node*> after,
                     bool has_dead_gate) {
  const auto dead = std::count_if(inputs.begin(), inputs.end(), is_dead);
  if (node.def->flow == Flow::joins ? dead > 0 && dead == std::ssize(inputs)
                                    : dead > 0 || has_dead_gate) {
    return {.outputs = std::vector<Tensor>(node.outputs.size()), .is_dead = true};
  }
  if (node.is(OpKind::merge) && (dead > 0 || !building_graph())) return run_merge(inputs);
  try {
    if (node.has_open_outputs && node.def != &missing_op())
      input_args(*node.def, node.attrs, static_cast<int>(inputs.size()));
    if (node.is(OpKind::branch) && after.empty() && !inputs.at(1).is_symbolic())
      return {run_switch(node, inputs)};
    if (!building_graph()) return run_now(node, inputs);
  } catch (...) {
    rethrow_at(node, current_error());
  }
  return add_copy(node, std::move(inputs), std::move(after));
}

}  // namespace

std::vector<Tensor> replay(const Subgraph& flat, const std::vector<Tensor>& arguments,
                           const GivenOutputs& given) {
  require(arguments.size() == flat.inputs.size(), "the function takes {} arguments, got {}",
          flat.inputs.size(), arguments.size());
  std::vector<Replayed> done(flat.graph->nodes.size());
  for (size_t i = 0; i < arguments.size(); ++i)
    done[flat.inputs[i].node->id].outputs = {arguments[i]};
  const auto tensors_of = [&](const std::vector<Output>& outputs) {
    std::vector<Tensor> tensors;
    tensors.reserve(outputs.size());
    for (const Output& output : outputs) {
      const std::vector<Tensor>& made = done[output.node->id].outputs;
      require(output.index < std::ssize(made), "{} '{}' has no output {}", output.node->op,
              output.node->name, output.index);
      tensors.push_back(made[output.index]);
    }
    return tensors;
  };

  for (const Node& node : flat.graph->nodes) {
    if (!done[node.id].outputs.empty()) continue;
    std::vector<Node*> after;
    bool has_dead_gate = false;
    for (const Node* input : node.control_inputs) {
      if (done[input->id].node != nullptr) after.push_back(done[input->id].node);
      has_dead_gate = has_dead_gate || done[input->id].is_dead;
    }
    const auto outputs = given.find(node.id);
    done[node.id] = outputs != given.end() ? Replayed{outputs->second}
                                           : replay_node(node, tensors_of(node.inputs),
                                                         std::move(after), has_dead_gate);
  }
  return tensors_of(flat.outputs);
}

Subgraph single_op(const std::string& op, std::span<const Tensor> inputs, const Attrs& attrs,
                   const std::string& name) {
  Subgraph single{std::make_shared<Graph::Impl>()};
  for (const Tensor& input : inputs) {
    const Attrs dtype = {{"dtype", input.dtype()}};
    single.inputs.push_back(
        single.graph->add({.name = "input", .op = "Placeholder", .attrs = dtype}).output());
  }
  Node& node = single.graph->add_leniently(
      {.name = name, .op = op, .inputs = single.inputs, .attrs = attrs});
  for (int i = 0; i < std::ssize(node.outputs); ++i) single.outputs.push_back(node.output(i));
  single.targets = {&node};
  return single;
}

Subgraph flatten_alone(const Subgraph& subgraph) {
  ResourceStore none;
  return flatten(subgraph, none);
}

}  // namespace rillet
