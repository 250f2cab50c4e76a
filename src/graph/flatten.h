// Walks and copies of graphs, from which `flatten` is made.
#pragma once

#include <map>
#include <utility>

#include "graph/subgraph.h"

namespace rillet {

/// The inputs of a subgraph, at which a walk towards the sources stops.
class FedTensors {
 public:
  explicit FedTensors(const Subgraph& subgraph);

  /// The place among the inputs, or -1.
  int position(Output output) const;
  /// Whether the node's only output is fed, so that it need not run even for a control edge.
  bool replaces(const Node& node) const;

  template <class Visitor>
  void for_each_dependency(const Node& node, const Visitor& visit) const {
    for (const Output& input : node.inputs) {
      if (position(input) < 0) visit(*input.node);
    }
    for (Node* input : node.control_inputs) {
      if (!replaces(*input)) visit(*input);
    }
  }

 private:
  std::map<std::pair<int, int>, int> positions_;
};

/// The nodes that a run needs, in their order. It takes no time for the rest of the graph, which
/// may be far larger.
std::vector<Node*> needed_in_order(const Subgraph& subgraph);

/// The functions that a node may call.
std::vector<FunctionRef> functions_of(const Node& node);

/// Marks a *twin*: a loop that stands for the same execution as its first control input, and whose
/// body has further results. A gradient adds one to get at the values of each turn.
inline constexpr std::string_view kTwinAttr = "_is_twin";
/// The loop that a twin repeats, or null for any other node.
const Node* earlier_twin(const Node& node);

/// Appends a placeholder that stands for a tensor of another graph.
Output append_placeholder(Graph::Impl& graph, Output like);

/// A plain copy of the needed nodes, each after its inputs. Throws if they form a cycle.
Subgraph extract(const Subgraph& subgraph);
/// The same, but the nodes are moved out of their graph, which is of no use afterwards.
Subgraph extract_by_moving(const Subgraph& subgraph);

/// Turns each TensorFlow 1 loop into a While node, in place. The nodes of its frame stay behind,
/// unused, and the new node comes last, so `extract` should follow.
void recover_loops(Graph::Impl& graph);

}  // namespace rillet
