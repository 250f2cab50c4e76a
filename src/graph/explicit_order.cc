#include "graph/explicit_order.h"

#include <algorithm>
#include <utility>

#include "graph/flatten.h"
#include "graph/op_def.h"

namespace rillet {
namespace {

class Orderer {
 public:
  explicit Orderer(const Subgraph& flat) : flat_(extract(flat)) {}

  Subgraph run() {
    std::deque<Node>& nodes = flat_.graph->nodes;
    may_be_dead_.resize(nodes.size());
    for (size_t id = 0; id < may_be_dead_.size(); ++id) {
      Node& node = nodes[id];
      keep_only_gates(node);
      for (Output& input : node.inputs) input = without_identity(input);
      if (node.def->stateful) order(node);
    }
    for (Output& output : flat_.outputs) output = without_identity(output);
    flat_.targets.clear();
    if (last_effect_ != nullptr) flat_.targets = {last_effect_};
    return extract(flat_);
  }

 private:
  void keep_only_gates(Node& node) {
    std::erase_if(node.control_inputs, [&](const Node* input) { return !may_be_dead_[input->id]; });
    const bool has_mortal_input =
        std::any_of(node.inputs.begin(), node.inputs.end(),
                    [&](const Output& input) { return may_be_dead_[input.node->id]; });
    may_be_dead_[node.id] =
        !node.is(OpKind::trigger) &&
        (node.def->flow == Flow::branches || has_mortal_input || !node.control_inputs.empty());
  }

  Output without_identity(Output output) const {
    const Node& node = *output.node;
    return node.is(OpKind::identity) && !may_be_dead_[node.id] ? node.inputs[0] : output;
  }

  /// A read waits for the last effect. An effect waits for that and for the reads since.
  void order(Node& node) {
    if (last_effect_ != nullptr) node.control_inputs.push_back(last_effect_);
    if (node.def->only_reads) {
      reads_.push_back(&node);
      return;
    }
    for (Node* read : std::exchange(reads_, {})) node.control_inputs.push_back(finished(*read));
    last_effect_ = finished(node);
  }

  /// What to wait for, without dying if the node lies in a branch that is not taken.
  Node* finished(Node& node) {
    if (!may_be_dead_[node.id]) return &node;
    return &flat_.graph->append({.name = node.name + "/finished",
                                 .op = "ControlTrigger",
                                 .control_inputs = {&node},
                                 .def = &get_op("ControlTrigger")});
  }

  Subgraph flat_;
  std::vector<bool> may_be_dead_;
  Node* last_effect_ = nullptr;
  std::vector<Node*> reads_;
};

}  // namespace

Subgraph with_explicit_order(const Subgraph& flat) { return Orderer(flat).run(); }

}  // namespace rillet
