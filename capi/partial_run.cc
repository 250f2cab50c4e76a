// One run, spread over several calls.
#include <cstring>
#include <set>

#include "core/mutex.h"
#include "graph/flatten.h"
#include "runtime/devices.h"
#include "runtime/executable.h"
#include "session.h"

namespace rillet::capi {

/// Each call runs the part of one flat graph that its outputs need. Stateful nodes run once, and
/// their results are kept. Other nodes are computed again if a later call needs them.
class PartialRun {
 public:
  /// The graph must be locked.
  PartialRun(const TF_Session& session, const Request& request)
      : session_(session), flat_(flatten(session.subgraph(request), *session.resources)) {
    for (size_t i = 0; i < request.feeds.size(); ++i)
      unfed_[key(request.feeds[i])] = flat_.inputs[i];
    for (size_t i = 0; i < request.fetches.size(); ++i)
      unfetched_[key(request.fetches[i])] = flat_.outputs[i];
  }

  /// Returns whether the run is over.
  bool advance(const Request& request, TF_Tensor* const* inputs, TF_Tensor** outputs) {
    const std::scoped_lock lock(mutex_);
    Pending unfed = unfed_;
    Pending unfetched = unfetched_;
    Subgraph part{flat_.graph, known_};
    std::vector<Array> values = values_;
    for (size_t i = 0; i < request.feeds.size(); ++i) {
      part.inputs.push_back(take(unfed, request.feeds[i], "fed"));
      values.push_back(fed_value(inputs[i], part.inputs.back()));
    }
    for (const TF_Output fetch : request.fetches)
      part.outputs.push_back(take(unfetched, fetch, "fetched"));
    const bool is_last = unfed.empty() && unfetched.empty();
    if (is_last) part.targets = flat_.targets;

    const std::vector<Array> results = run(std::move(part), std::move(values));
    unfed_ = unfed;
    unfetched_ = unfetched;
    for (size_t i = 0; i < request.fetches.size(); ++i) {
      const TF_Output fetch = request.fetches[i];
      outputs[i] = fetched_tensor(results[i], fetch, value_type(TF_OperationOutputType(fetch)));
    }
    return is_last;
  }

 private:
  using Pending = std::map<std::pair<const TF_Operation*, int>, Output>;

  static Pending::key_type key(TF_Output output) { return {output.oper, output.index}; }

  static Output take(Pending& pending, TF_Output output, const char* verb) {
    require(output.oper != nullptr, "an operation is null");
    const auto entry = pending.extract(key(output));
    require(!entry.empty(), "'{}:{}' was not declared, or has been {} already",
            output.oper->node->name, output.index, verb);
    return entry.mapped();
  }

  std::vector<Array> run(Subgraph part, std::vector<Array> values) {
    const std::vector<bool> needed = needed_nodes(part);
    const size_t fetches = part.outputs.size();
    std::set<const Node*> effects;
    for (Node& node : flat_.graph->nodes) {
      if (!needed[node.id] || !node.def->stateful) continue;
      effects.insert(&node);
      for (int i = 0; i < std::ssize(node.outputs); ++i) part.outputs.push_back(node.output(i));
    }
    Subgraph flat_part = extract(part);
    flat_part.is_flat = true;
    const std::vector<Array> results =
        Executable(flat_part, session_.resources, device_for(session_.options)).run(values);

    known_ = part.inputs;
    values_ = std::move(values);
    known_.insert(known_.end(), part.outputs.begin() + fetches, part.outputs.end());
    values_.insert(values_.end(), results.begin() + fetches, results.end());
    const auto has_run = [&](const Node* node) { return effects.contains(node); };
    for (Node& node : flat_.graph->nodes) std::erase_if(node.control_inputs, has_run);
    std::erase_if(flat_.targets, has_run);
    return results;
  }

  const TF_Session& session_;
  Mutex mutex_;
  Subgraph flat_;
  Pending unfed_;
  Pending unfetched_;
  std::vector<Output> known_;
  std::vector<Array> values_;
};

}  // namespace rillet::capi

using namespace rillet;
using namespace rillet::capi;

void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int num_inputs,
                         const TF_Output* outputs, int num_outputs,
                         const TF_Operation* const* targets, int num_targets, const char** handle,
                         TF_Status* status) {
  static std::atomic<int64_t> runs = 0;
  *handle = nullptr;
  const std::scoped_lock lock(session->mutex);
  with_graph(session->graph.get(), status, [&] {
    session->expect_open();
    const std::string name = fmt::format("run {}", ++runs);
    session->partial_runs.emplace(
        name, std::make_shared<PartialRun>(
                  *session, Request{items(inputs, num_inputs), items(outputs, num_outputs),
                                    items(targets, num_targets)}));
    *handle = strdup(name.c_str());
  });
}

void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
                    TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                    TF_Tensor** output_values, int num_outputs,
                    const TF_Operation* const* /*targets*/, int /*num_targets*/,
                    TF_Status* status) {
  std::fill_n(output_values, num_outputs, nullptr);
  guarded(status, [&] {
    session->expect_open();
    std::unique_lock lock(session->mutex);
    require(handle != nullptr && session->partial_runs.contains(handle),
            "the partial run is over, or was never set up");
    const std::shared_ptr<PartialRun> run = session->partial_runs.at(handle);
    lock.unlock();
    const StopScope stop(session->stop_options());
    if (!run->advance({items(inputs, num_inputs), items(outputs, num_outputs)}, input_values,
                      output_values))
      return;
    lock.lock();
    session->partial_runs.erase(handle);
  });
}

void TF_DeletePRunHandle(const char* handle) { std::free(const_cast<char*>(handle)); }
