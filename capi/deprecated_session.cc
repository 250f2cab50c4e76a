// The oldest interface: a session with a graph of its own, and names instead of handles.
#include "session.h"

using namespace rillet;
using namespace rillet::capi;

struct TF_DeprecatedSession {
  TF_Session session;
};

namespace {

struct Resolved {
  std::vector<TF_Output> inputs;
  std::vector<TF_Output> outputs;
  std::vector<const TF_Operation*> targets;
};

/// Empty if a name is unknown.
std::optional<Resolved> resolve(TF_DeprecatedSession* old, std::span<const char*> inputs,
                                std::span<const char*> outputs, std::span<const char*> targets,
                                TF_Status* status) {
  TF_Graph* graph = old->session.graph.get();
  return with_graph(graph, status, [&] {
    const Graph::Impl& nodes = graph->graph.impl();
    Resolved all;
    for (const char* name : inputs) all.inputs.push_back(graph->handle_of(nodes.output(name)));
    for (const char* name : outputs) all.outputs.push_back(graph->handle_of(nodes.output(name)));
    for (const char* name : targets) all.targets.push_back(graph->operation_of(&nodes.node(name)));
    return std::optional(all);
  });
}

}  // namespace

TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status) {
  return guarded(status, [&] {
    return new TF_DeprecatedSession{
        {std::make_shared<TF_Graph>(), runtime_options(options), timeout_in(options)}};
  });
}

void TF_CloseDeprecatedSession(TF_DeprecatedSession* old, TF_Status* status) {
  TF_CloseSession(&old->session, status);
}

void TF_DeleteDeprecatedSession(TF_DeprecatedSession* old, TF_Status* status) {
  delete old;
  set_ok(status);
}

void TF_ExtendGraph(TF_DeprecatedSession* old, const void* message, size_t length,
                    TF_Status* status) {
  TF_Graph* graph = old->session.graph.get();
  with_graph(graph, status, [&] {
    graph->import(std::make_shared<proto::GraphDef>(parsed<proto::GraphDef>(message, length)));
  });
}

void TF_Run(TF_DeprecatedSession* old, const TF_Buffer* run_options, const char** inputs,
            TF_Tensor** input_values, int num_inputs, const char** outputs,
            TF_Tensor** output_values, int num_outputs, const char** targets, int num_targets,
            TF_Buffer* run_metadata, TF_Status* status) {
  std::fill_n(output_values, num_outputs, nullptr);
  if (const auto all = resolve(old, items(inputs, num_inputs), items(outputs, num_outputs),
                               items(targets, num_targets), status)) {
    TF_SessionRun(&old->session, run_options, all->inputs.data(), input_values, num_inputs,
                  all->outputs.data(), output_values, num_outputs, all->targets.data(), num_targets,
                  run_metadata, status);
  }
}

void TF_PRunSetup(TF_DeprecatedSession* old, const char** inputs, int num_inputs,
                  const char** outputs, int num_outputs, const char** targets, int num_targets,
                  const char** handle, TF_Status* status) {
  *handle = nullptr;
  if (const auto all = resolve(old, items(inputs, num_inputs), items(outputs, num_outputs),
                               items(targets, num_targets), status)) {
    TF_SessionPRunSetup(&old->session, all->inputs.data(), num_inputs, all->outputs.data(),
                        num_outputs, all->targets.data(), num_targets, handle, status);
  }
}

void TF_PRun(TF_DeprecatedSession* old, const char* handle, const char** inputs,
             TF_Tensor** input_values, int num_inputs, const char** outputs,
             TF_Tensor** output_values, int num_outputs, const char** /*targets*/,
             int /*num_targets*/, TF_Status* status) {
  std::fill_n(output_values, num_outputs, nullptr);
  if (const auto all =
          resolve(old, items(inputs, num_inputs), items(outputs, num_outputs), {}, status)) {
    TF_SessionPRun(&old->session, handle, all->inputs.data(), input_values, num_inputs,
                   all->outputs.data(), output_values, num_outputs, nullptr, 0, status);
  }
}
