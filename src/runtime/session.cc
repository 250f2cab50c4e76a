#include "graph/handles.h"
#include "graph/op_def.h"
#include "runtime/devices.h"
#include "runtime/function_impl.h"
#include "runtime/session_impl.h"

namespace rillet {
namespace {

constexpr size_t kMostCallables = 256;

void append_names(std::string& key, const std::vector<Endpoint>& endpoints, const Graph& graph) {
  for (const Endpoint& endpoint : endpoints) {
    require(endpoint.graph() == nullptr || endpoint.graph() == &graph.impl(),
            "'{}' belongs to another graph than the session's", endpoint.name());
    key.append(std::to_string(endpoint.name().size())).append(" ").append(endpoint.name());
  }
  key += ';';
}

std::vector<Output> outputs_named(const std::vector<Endpoint>& endpoints, const Graph& graph) {
  std::vector<Output> outputs;
  outputs.reserve(endpoints.size());
  for (const Endpoint& endpoint : endpoints)
    outputs.push_back(graph.impl().output(endpoint.name()));
  return outputs;
}

Node& node_named(const Endpoint& endpoint, const Graph& graph) {
  Node* node = graph.impl().find(endpoint.name());
  return node != nullptr ? *node : *graph.impl().output(endpoint.name()).node;
}

}  // namespace

Endpoint::Endpoint(const Tensor& tensor) : name_(tensor.name()), graph_(tensor.impl().graph.get()) {
  require(tensor.is_symbolic(),
          "a session feeds and fetches tensors of its graph, not eager values");
}

Endpoint::Endpoint(const Operation& operation)
    : name_(operation.name()), graph_(operation.impl().graph.get()) {
  require(graph_ != nullptr, "a session runs nodes of its graph, not an eager {}", operation.op());
}

Session::Session(Graph graph, const RuntimeOptions& options)
    : impl_(std::make_shared<Impl>(std::move(graph), options)) {
  device_for(options);  // Refuses bad options now.
}

std::vector<Tensor> Session::run(const std::vector<Endpoint>& fetches,
                                 const std::vector<Feed>& feeds,
                                 const std::vector<Endpoint>& targets) const {
  std::vector<Endpoint> fed;
  std::vector<Tensor> values;
  for (const Feed& feed : feeds) {
    fed.push_back(feed.tensor);
    values.push_back(feed.value);
  }
  const Function function = callable(fetches, fed, targets);
  if (!building_graph()) return function(values);
  const EagerScope now;
  return function(values);
}

Function Session::callable(const std::vector<Endpoint>& fetches, const std::vector<Endpoint>& feeds,
                           const std::vector<Endpoint>& targets) const {
  std::string key;
  for (const auto* endpoints : {&fetches, &feeds, &targets}) append_names(key, *endpoints, graph());
  const std::lock_guard lock(impl_->mutex);
  if (const auto found = impl_->callables.find(key); found != impl_->callables.end())
    return found->second;

  Subgraph subgraph{graph().impl().shared_from_this(), outputs_named(feeds, graph()),
                    outputs_named(fetches, graph())};
  for (const Endpoint& target : targets) subgraph.targets.push_back(&node_named(target, graph()));
  Function function = function_of(subgraph, impl_->resources, impl_->options);
  if (impl_->callables.size() >= kMostCallables) impl_->callables.clear();
  return impl_->callables.emplace(std::move(key), std::move(function)).first->second;
}

Variable Session::variable(const Endpoint& node) const {
  const Node& source = node_named(node, graph());
  require(source.def != nullptr && source.def->resource, "{} '{}' is not a variable", source.op,
          source.name);
  return Variable::from_handle(
      to_tensor(Array::holding(DType::resource, impl_->resources->named_by(source))));
}

const Graph& Session::graph() const { return impl_->graph; }

}  // namespace rillet
