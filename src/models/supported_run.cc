#include "models/supported_run.h"

#include <algorithm>

#include "graph/flatten.h"
#include "graph/op_def.h"
#include "models/restore.h"
#include "runtime/function_impl.h"
#include "runtime/session_impl.h"

namespace rillet::formats {
namespace {

/// Ops that change a resource take it first, and give back nothing or a reference to it.
bool has_effect(const Node& node) {
  if (node.def == nullptr) return node.outputs.empty();
  for (const FunctionRef& function : functions_of(node)) {
    const auto& nodes = function->body().graph->nodes;
    if (std::any_of(nodes.begin(), nodes.end(), has_effect)) return true;
  }
  return node.def->stateful && (node.def->outputs.empty() || node.def->outputs[0].is_reference);
}

bool is_handle(Output output) {
  return output.node->def != nullptr && output.info().type.dtype == DType::resource;
}

/// The nodes that made the handles which an effect may change. A loop may change all that it gets.
std::vector<Node*> handles_changed_by(const Node& effect) {
  const bool is_loop = effect.def != nullptr && !functions_of(effect).empty();
  std::vector<Node*> handles;
  for (Output input : effect.inputs) {
    while (is_handle(input) && !input.node->inputs.empty() && is_handle(input.node->inputs[0])) {
      input = input.node->inputs[0];
    }
    if (is_handle(input)) handles.push_back(input.node);
    if (!is_loop) break;
  }
  return handles;
}

/// Empty if Rillet has the node's op, and all those in its functions.
std::string missing_op_of(const Node& node) {
  if (node.def == nullptr) return node.op;
  for (const FunctionRef& function : functions_of(node)) {
    const std::vector<std::string> missing = missing_ops(function->body());
    if (!missing.empty()) return missing[0];
  }
  return {};
}

}  // namespace

SupportedRun::SupportedRun(Session session, const std::vector<std::string>& targets,
                           const std::vector<Feed>& feeds)
    : session_(std::move(session)) {
  Graph::Impl& graph = session_.graph().impl();
  Subgraph wanted{graph.shared_from_this()};
  for (const std::string& target : targets) wanted.targets.push_back(&graph.node(target));
  for (const Feed& feed : feeds) {
    wanted.inputs.push_back(graph.output(feed.tensor.name()));
    fed_.push_back(feed.value);
  }
  flat_ = flatten_leniently(wanted, *session_.impl().resources);
  for (Node& node : flat_.graph->nodes) add(node);
}

void SupportedRun::add(Node& node) {
  obstacles_.push_back(obstacle_of(node));
  if (node.op == "MakeIterator" && obstacles_.back().needs_feed) {
    obstacles_.back().op = node.op;
    is_whole_ = false;
    return;
  }
  const std::string lacked = obstacles_.back().op;
  is_whole_ = is_whole_ && lacked.empty();
  if (lacked.empty()) {
    std::erase_if(node.control_inputs, [&](Node* input) { return !can_compute(input->output()); });
  }
  if (!has_effect(node)) return;
  if (lacked.empty()) effects_.push_back(&node);
  for (const Node* handle : handles_changed_by(node)) {
    Node* state = session_.graph().impl().find(handle->name);
    if (lacked.empty()) {
      if (state != nullptr) changed_.push_back(state);
    } else if (state != nullptr) {
      left_unset_.emplace(state, lacked);
      obstacles_[handle->id].op = lacked;  // Later steps must not read it either.
    } else {
      fail(ErrorCode::unimplemented, "setting up '{}' needs an op that Rillet lacks: {}",
           handle->name, lacked);
    }
  }
}

SupportedRun::Obstacle SupportedRun::obstacle_of(const Node& node) const {
  Obstacle result{missing_op_of(node)};
  result.needs_feed =
      node.is(OpKind::placeholder) && std::ranges::count(flat_.inputs, &node, &Output::node) == 0;
  const auto inherit = [&](const Obstacle& other) {
    result.needs_feed = result.needs_feed || other.needs_feed;
    if (result.op.empty()) result.op = other.op;
    result.decides_branch = result.decides_branch || other.decides_branch;
  };
  for (const Output& input : node.inputs) inherit(obstacles_.at(input.node->id));
  for (const Node* input : node.control_inputs) {
    if (obstacles_.at(input->id).decides_branch) inherit(obstacles_[input->id]);
  }
  if (node.def != nullptr && node.def->flow != Flow::plain) {
    result.decides_branch = !result.op.empty() && node.def->flow == Flow::branches;
  }
  return result;
}

void SupportedRun::run() const { run_part({}, is_whole_ ? flat_.targets : effects_); }

std::vector<Tensor> SupportedRun::compute(const std::vector<Output>& outputs) const {
  return run_part(outputs, {});
}

std::vector<Tensor> SupportedRun::run_part(const std::vector<Output>& outputs,
                                           const std::vector<Node*>& targets) const {
  if (outputs.empty() && targets.empty()) return {};
  Subgraph part = extract({flat_.graph, flat_.inputs, outputs, targets});
  part.is_flat = true;
  const EagerScope now;
  return function_of(part, session_.impl().resources, session_.impl().options)(fed_);
}

void disable_state(Graph::Impl& graph, const Node& state, const std::string& op) {
  if (state.def == nullptr) return;
  const OpDef* kind = state.def;
  const std::string name = state_name(state);
  for (Node& node : graph.nodes) {
    if (node.def != kind || state_name(node) != name) continue;
    node.op = op;
    node.def = nullptr;
  }
}

}  // namespace rillet::formats
