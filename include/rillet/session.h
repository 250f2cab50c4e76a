#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "rillet/function.h"
#include "rillet/graph.h"
#include "rillet/variable.h"

namespace rillet {

/// A tensor or node of a session's graph, given as itself or by name.
class RILLET_API Endpoint {
 public:
  Endpoint(std::string name) : name_(std::move(name)) {}
  Endpoint(const char* name) : name_(name) {}
  Endpoint(const Tensor& tensor);
  Endpoint(const Operation& operation);

  const std::string& name() const { return name_; }
  /// Null if the endpoint was given by name.
  const Graph::Impl* graph() const { return graph_; }

 private:
  std::string name_;
  const Graph::Impl* graph_ = nullptr;
};

/// A value that stands in for any tensor of the graph during one run.
struct Feed {
  Endpoint tensor;
  Tensor value;
};

/// Runs parts of a graph, and holds the state of its variable and table nodes.
/// Copies share that state, and many threads may run at once.
class RILLET_API Session {
 public:
  struct Impl;

  explicit Session(Graph graph, const RuntimeOptions& options = default_options());

  /// Computes `fetches` and runs `targets`, using only the nodes that they need.
  std::vector<Tensor> run(const std::vector<Endpoint>& fetches, const std::vector<Feed>& feeds = {},
                          const std::vector<Endpoint>& targets = {}) const;

  /// The same run as a function from the feeds to the fetches. It looks up no names when called,
  /// and can be differentiated and used inside other functions.
  Function callable(const std::vector<Endpoint>& fetches, const std::vector<Endpoint>& feeds = {},
                    const std::vector<Endpoint>& targets = {}) const;

  /// The state behind a VarHandleOp or VariableV2 node.
  Variable variable(const Endpoint& node) const;

  const Graph& graph() const;

  /// For Rillet's own use.
  Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace rillet
