#pragma once

#include <atomic>
#include <deque>

#include "core/mutex.h"
#include "functions.h"
#include "graph/node.h"

struct TF_Operation {
  TF_Graph* graph;
  rillet::Node* node;
  /// The op and the attributes. The rest, and the elements of tensors, are in `node`.
  std::shared_ptr<rillet::proto::NodeDef> stated;
  /// Those that have had this one as an input of either kind.
  std::vector<TF_Operation*> users = {};

  /// With the elements of a tensor. Throws `code` if there is none.
  rillet::proto::AttrValue attr(std::string_view name, rillet::ErrorCode code) const;
  rillet::proto::NodeDef definition() const;
};

struct TF_Graph : std::enable_shared_from_this<TF_Graph> {
  /// TensorFlow 2.19's version of the GraphDef format.
  static constexpr int kFormatVersion = 2129;

  /// The caller's share. Sessions hold the others.
  std::shared_ptr<TF_Graph> self;
  rillet::RecursiveMutex mutex;
  rillet::Graph graph;
  rillet::capi::Functions functions;
  int version = kFormatVersion;
  /// Counts the changes to finished operations.
  std::atomic<int64_t> revision = 0;
  /// Why the graph cannot run, after a change that had no status to say so.
  std::string unsupported_change;
  /// For the condition of a loop in the making: the graph and the tensors that the loop is for.
  TF_Graph* parent = nullptr;
  std::vector<TF_Output> parent_inputs;

  std::deque<TF_Operation> operations;

  /// Throws unless it is part of this graph.
  rillet::Node& node_of(const TF_Operation* oper) const;
  rillet::Output output_of(TF_Output output) const;
  TF_Operation* operation_of(const rillet::Node* node) const;
  TF_Output handle_of(rillet::Output output) const;

  /// Whether a node has this name, or lies in this name scope.
  bool is_taken(const std::string& name) const;
  /// `name`, or else the first of "name_1" and so on that is not taken.
  std::string free_name(const std::string& name) const;

  /// Runs `add`, and makes operations of the nodes that it adds, which `stated` may describe.
  /// If it throws, those nodes stay out of sight.
  void grow(const std::shared_ptr<rillet::proto::GraphDef>& stated,
            const std::function<void()>& add);
  /// Adds nodes, whose inputs may be in the graph, and functions. `check` may veto the nodes.
  void import(const std::shared_ptr<rillet::proto::GraphDef>& definition,
              const std::function<void()>& check = {});
  /// Adds one node, and throws if it breaks a rule.
  TF_Operation* add(rillet::proto::NodeDef node);
  rillet::proto::GraphDef definition() const;

 private:
  void adopt(size_t first, const std::shared_ptr<rillet::proto::GraphDef>& stated);

  std::vector<TF_Operation*> by_node_id_;
};

namespace rillet::capi {

/// `guarded`, with the graph locked.
template <class Body>
auto with_graph(TF_Graph* graph, TF_Status* status, const Body& body) {
  const std::scoped_lock lock(graph->mutex);
  return guarded(status, body);
}

/// What the node's inputs say of its outputs now. Throws, naming it, if it breaks a rule.
std::vector<TensorInfo> inferred_outputs(const Node& node);
/// Throws unless TensorFlow would accept it for a node in a GraphDef.
void check_name(const std::string& name);
/// "node" or "node:index".
std::string input_name(Output output);

}  // namespace rillet::capi
