#include "runtime/trace.h"

#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/resources.h"
#include "runtime/build_state.h"

namespace rillet {
namespace {

thread_local TraceContext* innermost_context = nullptr;

}  // namespace

TraceContext::TraceContext() : outer_(std::exchange(innermost_context, this)) {}

TraceContext::~TraceContext() { innermost_context = outer_; }

void TraceContext::note(const TrainableFacts& facts, const std::shared_ptr<MemoryBudget>& budget) {
  if (innermost_context == nullptr) return;
  innermost_context->trainable.insert(facts.begin(), facts.end());
  if (budget != nullptr) innermost_context->budget = budget;
}

bool is_trainable(const std::shared_ptr<VariableState>& variable) {
  const bool answer = variable->trainable;
  if (innermost_context != nullptr) innermost_context->trainable.emplace(variable, answer);
  return answer;
}

Trace::Trace(Capture capture)
    : capture_(capture),
      outer_call_site_(build_state().call_site),
      traced_{{std::make_shared<Graph::Impl>()}} {
  build_state() = {.graph = traced_.body.graph, .trace = this, .choice = build_state().choice};
}

Trace::~Trace() { build_state().call_site = outer_call_site_; }

Output Trace::add_input(const TensorInfo& like, const char* name) {
  Node& node =
      traced_.body.graph->add({.name = name,
                               .op = "Placeholder",
                               .attrs = {{"dtype", like.type.dtype}, {"shape", like.type.shape}}});
  node.outputs[0].held = like.held;
  return traced_.body.inputs.emplace_back(node.output());
}

Tensor Trace::parameter(const TensorInfo& like) {
  return to_tensor(*traced_.body.graph, add_input(like, "input"));
}

bool Trace::would_capture(const Tensor& tensor) const {
  return tensor.is_symbolic() ||
         (capture_ == Capture::differentiable && has_gradients(tensor.dtype()));
}

Output Trace::capture(const Tensor& tensor) {
  const auto [entry, is_new] = captured_.try_emplace(key_of(tensor));
  if (!is_new) return entry->second;
  const Array* known = constant_value(tensor);
  if (known != nullptr && !has_gradients(tensor.dtype()))
    return entry->second = to_output(to_tensor(*known));
  traced_.captures.push_back(tensor);
  return entry->second = add_input(info_of(tensor), "captured");
}

Traced Trace::finish(const std::vector<Tensor>& results) {
  Subgraph& body = traced_.body;
  for (const Tensor& result : results) body.outputs.push_back(to_output(result));
  for (Node& node : body.graph->nodes) {
    if (node.def != nullptr && node.def->stateful) body.targets.push_back(&node);
  }
  return std::move(traced_);
}

}  // namespace rillet
