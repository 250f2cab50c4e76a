// Running a model's restore op, init op or saver, as far as Rillet has their ops.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/subgraph.h"
#include "rillet/session.h"

namespace rillet::formats {

/// A run without the steps that depend on an op that Rillet lacks, or that start an iterator over
/// inputs which only a user can feed. Often no signature needs them.
class SupportedRun {
 public:
  SupportedRun(Session session, const std::vector<std::string>& targets,
               const std::vector<Feed>& feeds);

  /// Whether nothing is left out.
  bool is_whole() const { return is_whole_; }
  /// The session's variable and table nodes that it changes.
  const std::vector<Node*>& changed() const { return changed_; }
  /// Those that a step which is left out would have changed, each with an op that it lacks.
  const std::map<Node*, std::string>& left_unset() const { return left_unset_; }

  void run() const;

  /// All its nodes, also those that are left out.
  const Graph::Impl& flat_graph() const { return *flat_.graph; }
  bool can_compute(Output output) const { return obstacles_[output.node->id].op.empty(); }
  /// Gives tensors of the flat graph instead of running the targets.
  std::vector<Tensor> compute(const std::vector<Output>& outputs) const;

 private:
  struct Obstacle {
    /// The missing op that a node depends on. Empty if it can run.
    std::string op = {};
    /// Whether that op decides if the node's branch is taken.
    bool decides_branch = false;
    bool needs_feed = false;
  };

  void add(Node& node);
  Obstacle obstacle_of(const Node& node) const;
  std::vector<Tensor> run_part(const std::vector<Output>& outputs,
                               const std::vector<Node*>& targets) const;

  Session session_;
  std::vector<Tensor> fed_;
  Subgraph flat_;
  std::vector<Obstacle> obstacles_;  // By node id.
  std::vector<Node*> effects_;       // Those that can run.
  bool is_whole_ = true;
  std::vector<Node*> changed_;
  std::map<Node*, std::string> left_unset_;
};

/// Makes any run that needs the variable or table of this node fail for lack of `op`.
void disable_state(Graph::Impl& graph, const Node& state, const std::string& op);

}  // namespace rillet::formats
