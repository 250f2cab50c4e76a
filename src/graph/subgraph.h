// A part of a graph seen as a function.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/mutex.h"
#include "graph/node.h"

namespace rillet {

class ResourceStore;

/// Computes `outputs` and runs `targets`, given values for `inputs`, which may be any tensors.
struct Subgraph {
  std::shared_ptr<Graph::Impl> graph;
  std::vector<Output> inputs = {};
  std::vector<Output> outputs = {};
  std::vector<Node*> targets = {};
  /// Whether this came from `flatten`.
  bool is_flat = false;
};

/// A named subgraph that nodes can call. Its inputs are Placeholder nodes.
class FunctionDef {
 public:
  FunctionDef(std::string name, Subgraph body);
  /// `load` is called when the body is first needed: most functions in a SavedModel never are.
  FunctionDef(std::string name, std::function<Subgraph()> load);

  const std::string& name() const { return name_; }
  const Subgraph& body() const;

 private:
  std::string name_;
  mutable Mutex mutex_;
  mutable std::function<Subgraph()> load_;
  mutable Subgraph body_;
};

/// Which nodes a run of `subgraph` needs, by id.
std::vector<bool> needed_nodes(const Subgraph& subgraph);

/// A copy that holds just the nodes which a run needs, each after its inputs, and otherwise in
/// their order. Inputs become placeholders, calls are inlined, If and Case become Switch and Merge,
/// TensorFlow 1 loops become While, references become handles with explicit reads, and nodes that
/// name a resource become constant handles into `resources`.
/// Throws, listing them all, if ops are missing. But where all of them lie in branches, their nodes
/// get `missing_op`, and are an error only if they turn out to be alive.
Subgraph flatten(const Subgraph& subgraph, ResourceStore& resources);
/// The same, but an op that Rillet lacks stays as a node without a `def`.
Subgraph flatten_leniently(const Subgraph& subgraph, ResourceStore& resources);

/// For each node of a flat graph, by id, how many Switches before it are still open.
std::vector<int> branch_depths(const Graph::Impl& flat);

/// The definition of a node whose op is not registered. It has no way to run.
const OpDef& missing_op();
/// The unregistered ops that a run of `subgraph` could reach, also inside functions. Sorted.
std::vector<std::string> missing_ops(const Subgraph& subgraph);

}  // namespace rillet
