// A flat subgraph in running order.
#pragma once

#include <map>
#include <vector>

#include "graph/subgraph.h"

namespace rillet {

/// Numbers every tensor of a schedule. A tensor that is dead has an undefined array as its value.
using TensorId = int;

struct ScheduledNode {
  const Node* node = nullptr;
  std::vector<TensorId> inputs;
  /// The tokens of those control inputs that may be dead.
  std::vector<TensorId> gates;
  /// The outputs are numbered from here on.
  TensorId first_output = 0;
  /// A tensor that only says whether the node ran, or -1 if nobody asks.
  TensorId token = -1;
  /// Where the next node is that cannot be in one compiled segment with this one.
  int phase_end = 0;
  /// Whether a run that comes to it calls its host kernel, without trying to lower it.
  bool runs_on_host = false;

  int num_outputs() const { return static_cast<int>(node->outputs.size()); }
};

struct ScheduledTensor {
  /// The position of the node that makes it. -1 for an argument or a constant.
  int producer = -1;
  /// The position of its last reader, which for a result is past the last node.
  int last_use = -1;
  /// Defined for a constant, which needs no node.
  Array constant;
  /// Whether nodes compute it from constants alone.
  bool is_fixed = false;
};

/// The order keeps every edge, and the graph's order among stateful nodes. Otherwise it gathers
/// host kernels together, so that the compiled stretches between them are few and long.
struct Schedule {
  /// The graph must outlive the schedule.
  explicit Schedule(const Subgraph& flat);

  int size() const { return static_cast<int>(nodes.size()); }
  /// The *origin* of an instruction is a position, or past those one of `inner_nodes`.
  const Node& node_at(int origin) const {
    return origin < size() ? *nodes[origin].node : *inner_nodes[origin - size()];
  }

  std::vector<ScheduledNode> nodes;
  /// The arguments come first.
  std::vector<ScheduledTensor> tensors;
  std::vector<TensorId> results;
  /// The nodes of its loops' functions, at any depth, and the origin of each function's first.
  std::vector<const Node*> inner_nodes;
  std::map<FunctionRef, int> first_origins;
};

}  // namespace rillet
