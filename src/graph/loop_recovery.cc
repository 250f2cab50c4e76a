// From TensorFlow 1 frames to While nodes. A loop variable there is the cycle
//
//     Enter -> Merge -> Switch -> (body) -> NextIteration -> Merge
//                       Switch -> Exit
//
// whose Switch is steered by the frame's LoopCond. An Enter with no Merge is an invariant.
#include <algorithm>
#include <map>

#include "graph/flatten.h"
#include "graph/op_def.h"

namespace rillet {
namespace {

struct Frame {
  std::string name;
  int parent = 0;
  int depth = 0;
  std::vector<Node*> nodes = {};
};

// The first frame is the outside of all loops. A frame comes after its parent.
std::vector<Frame> find_frames(Graph::Impl& graph) {
  std::vector<Frame> frames(1);
  std::map<std::pair<int, std::string>, int> children;
  std::vector<int> frame_of_outputs(graph.nodes.size());
  for (Node& node : graph.nodes) {
    int frame = 0;
    const auto follow = [&](const Node& input) {
      const int other = frame_of_outputs[input.id];
      if (frames[other].depth > frames[frame].depth) frame = other;
    };
    for (const Output& input : node.inputs) follow(*input.node);
    for (const Node* input : node.control_inputs) follow(*input);
    if (node.is(OpKind::enter)) {
      const std::string& name = node.attr("frame_name").as_string();
      const auto [child, is_new] = children.try_emplace({frame, name}, std::ssize(frames));
      if (is_new) frames.push_back({name, frame, frames[frame].depth + 1});
      frame = child->second;
    }
    frames[frame].nodes.push_back(&node);
    frame_of_outputs[node.id] = node.is(OpKind::exit) ? frames[frame].parent : frame;
  }
  return frames;
}

void become(Node& node, const char* op, std::vector<Output> inputs) {
  node.op = op;
  node.def = &get_op(op);
  node.attrs = {};
  node.inputs = std::move(inputs);
}

class LoopBuilder {
 public:
  LoopBuilder(Graph::Impl& graph, const Frame& frame)
      : graph_(graph),
        frame_(frame),
        loop_{.name = frame.name, .op = "While", .def = &get_op("While")} {}

  void build() {
    for (Node* node : frame_.nodes) {
      expect(!node->inputs.empty() || !is_part_of_cycle(*node), *node);
      if (node->is(OpKind::merge) && node->inputs.back().node->is(OpKind::next_iteration))
        add_variable(*node);
      if (node->is(OpKind::loop_condition)) condition_ = node;
    }
    for (Node* node : frame_.nodes) {
      if (node->is(OpKind::enter) && !positions_.contains(node))
        add_state(*node, *node, node->output());
    }
    if (condition_ == nullptr) return;  // No run needs anything from this loop.

    expect(!condition_->outputs.empty(), *condition_);
    std::vector<std::pair<Node*, int>> exits;
    for (Node* node : frame_.nodes) {
      if (node->is(OpKind::exit)) exits.emplace_back(node, position_of_exit(*node));
    }
    cut_cycles();
    loop_.attrs = {{"cond", function("cond", {condition_->output()})},
                   {"body", function("body", next_)}};
    Node& loop = graph_.append(std::move(loop_));
    for (const auto& [exit, position] : exits) {
      become(*exit, "Identity", {loop.output(position)});
      exit->control_inputs.clear();
    }
  }

 private:
  static bool is_part_of_cycle(const Node& node) {
    return node.is(OpKind::enter, OpKind::merge, OpKind::branch, OpKind::exit);
  }

  void expect(bool is_well_formed, const Node& node) const {
    require(is_well_formed, "{} '{}' does not fit into the loop '{}'", node.op, node.name,
            frame_.name);
  }

  void add_variable(Node& merge) {
    Node& enter = *merge.inputs[0].node;
    expect(merge.inputs.size() == 2 && enter.is(OpKind::enter), merge);
    positions_[&enter] = static_cast<int>(state_.size());
    add_state(enter, merge, merge.inputs[1]);
  }

  // `current` is the node that gives the value at the start of a turn.
  void add_state(const Node& enter, Node& current, Output next) {
    expect(!current.outputs.empty(), current);
    positions_[&current] = static_cast<int>(state_.size());
    state_.push_back(current.output());
    next_.push_back(next);
    loop_.inputs.push_back(enter.inputs[0]);
    loop_.control_inputs.insert(loop_.control_inputs.end(), enter.control_inputs.begin(),
                                enter.control_inputs.end());
    loop_.outputs.push_back({.type = {current.outputs[0].type.dtype, Shape::unknown()}});
  }

  bool is_loop_switch(const Node& node) const {
    return node.is(OpKind::branch) && !node.inputs.empty() && node.inputs.back().node == condition_;
  }

  int position_of_exit(const Node& exit) const {
    // An optimiser gates its gradients with identities, also on their way out of a loop.
    const Node* source = exit.inputs[0].node;
    while (source->is(OpKind::identity) && !source->inputs.empty()) source = source->inputs[0].node;
    expect(is_loop_switch(*source) && positions_.contains(source->inputs[0].node), exit);
    return positions_.at(source->inputs[0].node);
  }

  // What is left of the frame computes one turn from placeholders.
  void cut_cycles() {
    for (Node* node : frame_.nodes) {
      if (is_loop_switch(*node)) become(*node, "IdentityN", {node->inputs[0], node->inputs[0]});
      if (node->is(OpKind::next_iteration) || node == condition_)
        become(*node, "Identity", node->inputs);
    }
    for (size_t i = 0; i < state_.size(); ++i) {
      Node& current = *state_[i].node;
      become(current, "Placeholder", {});
      current.control_inputs.clear();
      current.outputs = {loop_.outputs[i]};
    }
  }

  FunctionRef function(const char* role, const std::vector<Output>& results) const {
    Subgraph body = extract({graph_.shared_from_this(), state_, results});
    body.is_flat = true;
    return std::make_shared<const FunctionDef>(frame_.name + "/" + role, std::move(body));
  }

  Graph::Impl& graph_;
  const Frame& frame_;
  Node loop_;
  Node* condition_ = nullptr;
  std::vector<Output> state_;
  std::vector<Output> next_;
  std::map<const Node*, int> positions_;
};

}  // namespace

void recover_loops(Graph::Impl& graph) {
  const std::vector<Frame> frames = find_frames(graph);
  // Inner loops go first, so that each is one node by the time its parent is cut out.
  for (size_t i = frames.size() - 1; i > 0; --i) LoopBuilder(graph, frames[i]).build();
}

}  // namespace rillet
