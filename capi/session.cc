#include "session.h"

#include <cstdlib>

#include "c_api.pb.h"
#include "core/hash.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "models/loader.h"
#include "models/meta_graph.h"
#include "runtime/devices.h"
#include "runtime/executable.h"
#include "runtime/session_impl.h"

namespace rillet::capi {

struct Plan {
  Plan(const TF_Session& session, const Request& request)
      : feeds(request.feeds.begin(), request.feeds.end()),
        fetches(request.fetches.begin(), request.fetches.end()),
        targets(request.targets.begin(), request.targets.end()),
        revision(session.graph->revision),
        executable(session.subgraph(request), session.resources, device_for(session.options)) {
    for (const TF_Output fetch : fetches)
      types.push_back(value_type(TF_OperationOutputType(fetch)));
  }

  bool serves(const Request& request) const {
    const auto same = [](std::span<const TF_Output> a, std::span<const TF_Output> b) {
      return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](TF_Output x, TF_Output y) {
        return x.oper == y.oper && x.index == y.index;
      });
    };
    return same(feeds, request.feeds) && same(fetches, request.fetches) &&
           std::equal(targets.begin(), targets.end(), request.targets.begin(),
                      request.targets.end());
  }

  std::vector<TF_Output> feeds;
  std::vector<TF_Output> fetches;
  std::vector<const TF_Operation*> targets;
  int64_t revision;
  Executable executable;
  Types types;
};

namespace {

uint64_t hash_of(const Request& request) {
  Hasher hasher;
  for (const auto outputs : {request.feeds, request.fetches}) {
    for (const TF_Output output : outputs)
      hasher.add(reinterpret_cast<uintptr_t>(output.oper) + output.index);
  }
  for (const TF_Operation* target : request.targets)
    hasher.add(reinterpret_cast<uintptr_t>(target));
  return hasher.value();
}

std::shared_ptr<const Plan> plan_for(TF_Session& session, const Request& request) {
  constexpr size_t kMostPlans = 256;
  const uint64_t hash = hash_of(request);
  const std::scoped_lock lock(session.mutex);
  for (auto [entry, end] = session.plans.equal_range(hash); entry != end; ++entry) {
    const Plan& plan = *entry->second;
    if (plan.revision == session.graph->revision && plan.serves(request)) return entry->second;
  }
  if (session.plans.size() >= kMostPlans) session.plans.clear();
  const std::scoped_lock graph_lock(session.graph->mutex);
  return session.plans.emplace(hash, std::make_shared<const Plan>(session, request))->second;
}

void run(const Plan& plan, TF_Tensor* const* inputs, TF_Tensor** outputs) {
  const Executable& executable = plan.executable;
  Frame frame;
  for (Slot i = 0; i < std::ssize(plan.feeds); ++i)
    frame.set(i, fed_value(inputs[i], executable.flat().inputs[i]));
  executable.run(frame);
  try {
    for (int i = 0; i < executable.num_results(); ++i) {
      outputs[i] = fetched_tensor(executable.result(frame, i), plan.fetches[i], plan.types[i]);
    }
  } catch (...) {
    for (TF_Tensor*& output : items(outputs, executable.num_results()))
      delete std::exchange(output, nullptr);
    throw;
  }
}

formats::MetaGraph read_saved_model(const std::string& folder, std::span<const char* const> tags) {
  const formats::FileSystem disk;
  const std::string binary = formats::join_paths(folder, "saved_model.pb");
  const std::string text = binary + "txt";
  const formats::ModelPath found = {disk.is_file(text) && !disk.is_file(binary) ? text : binary};
  return formats::read_meta_graph(disk.open(found.graph_file), found, {tags.begin(), tags.end()});
}

// A program that was written for TensorFlow has no option for it.
bool wants_cuda() {
  const char* text = std::getenv("RILLET_BACKEND");
  const std::string_view backend = text == nullptr || *text == '\0' ? "cpu" : text;
  require(backend == "cpu" || backend == "cuda", "RILLET_BACKEND must be cpu or cuda, got '{}'",
          backend);
  return backend == "cuda";
}

bool is_switched_on(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr && std::string_view(text) == "1";
}

Precision wanted_precision() {
  const char* text = std::getenv("RILLET_PRECISION");
  const std::string_view name = text == nullptr || *text == '\0' ? "float32" : text;
  require(name == "float32" || name == "bfloat16",
          "RILLET_PRECISION must be float32 or bfloat16, got '{}'", name);
  return name == "bfloat16" ? Precision::bfloat16 : Precision::float32;
}

}  // namespace

RuntimeOptions runtime_options(const TF_SessionOptions* options) {
  if (options != nullptr && !options->target.empty()) {
    fail(options->target.starts_with("grpc://") ? ErrorCode::unimplemented : ErrorCode::not_found,
         "sessions run in this process, so the target must be empty, got '{}'", options->target);
  }
  int threads = options == nullptr ? 0 : options->threads;
  if (const char* text = std::getenv("TF_NUM_INTRAOP_THREADS"); text != nullptr && threads == 0) {
    threads = std::atoi(text);
  }
  RuntimeOptions result{.threads = std::max(threads, 0),
                        .winograd = is_switched_on("RILLET_WINOGRAD"),
                        .log_placement = options != nullptr && options->logs_placement,
                        .precision = wanted_precision()};
  if (wants_cuda() && (options == nullptr || options->allows_gpu)) {
    result.backend = Backend::cuda;
    if (options != nullptr) result.gpu = options->gpu;
    result.tf32 = is_switched_on("RILLET_TF32");
  }
  device_for(result);  // Refuses too many threads, or a missing GPU, now.
  return result;
}

int64_t timeout_in(const TF_SessionOptions* options) {
  return options == nullptr ? 0 : options->timeout_ms;
}

Array fed_value(const TF_Tensor* tensor, Output expected) {
  Array value = view_of(tensor);
  const DType dtype = expected.info().type.dtype;
  require(value.dtype() == dtype || dtype == DType::invalid, "the input '{}' must be {}, got {}",
          expected.node->name, dtype, value.type());
  return value;
}

TF_Tensor* fetched_tensor(Array value, TF_Output output, TF_DataType dtype) {
  require(value.defined(), "'{}' has no value: it lies in a branch that was not taken",
          output.oper->node->name);
  return new_tensor(std::move(value), dtype);
}

}  // namespace rillet::capi

using namespace rillet;
using namespace rillet::capi;

void TF_Session::expect_open() const {
  if (closing.stop_requested()) fail(ErrorCode::cancelled, "the session has been closed");
}

StopOptions TF_Session::stop_options(int64_t own_timeout_ms) const {
  const int64_t limit = own_timeout_ms > 0 ? own_timeout_ms : timeout_ms;
  StopOptions stop{.token = closing.get_token()};
  if (limit > 0) stop.timeout = std::chrono::duration<double, std::milli>(limit);
  return stop;
}

Subgraph TF_Session::subgraph(const Request& request) const {
  if (!graph->unsupported_change.empty())
    fail(ErrorCode::unimplemented, "{}", graph->unsupported_change);
  require(!request.fetches.empty() || !request.targets.empty(),
          "a run needs an output or a target");
  Subgraph result{graph->graph.impl().shared_from_this()};
  for (const TF_Output feed : request.feeds) result.inputs.push_back(graph->output_of(feed));
  for (const TF_Output fetch : request.fetches) result.outputs.push_back(graph->output_of(fetch));
  for (const TF_Operation* target : request.targets)
    result.targets.push_back(&graph->node_of(target));
  return result;
}

TF_SessionOptions* TF_NewSessionOptions() { return new TF_SessionOptions; }
void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }
void TF_SetTarget(TF_SessionOptions* options, const char* target) { options->target = target; }

void TF_SetConfig(TF_SessionOptions* options, const void* message, size_t length,
                  TF_Status* status) {
  guarded(status, [&] {
    const auto config = parsed<proto::ConfigProto>(message, length);
    *options = {.target = options->target,
                .threads = config.intra_op_parallelism_threads(),
                .logs_placement = config.log_device_placement(),
                .timeout_ms = config.operation_timeout_in_ms()};
    for (const auto& count : config.device_count()) {
      if (count.key() == "GPU") options->allows_gpu = count.value() > 0;
    }
    const std::string& visible = config.gpu_options().visible_device_list();
    if (!visible.empty()) options->gpu = std::atoi(visible.c_str());
  });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return guarded(status, [&] {
    require(graph != nullptr, "the graph is null");
    return new TF_Session{graph->shared_from_this(), runtime_options(options), timeout_in(options)};
  });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* run_options, const char* folder,
                                         const char* const* tags, int num_tags, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return with_graph(graph, status, [&] {
    require(graph->graph.impl().nodes.empty(), "a SavedModel must be loaded into an empty graph");
    parsed<proto::RunOptions>(run_options);
    const RuntimeOptions runtime = runtime_options(options);
    const formats::MetaGraph meta = read_saved_model(folder, items(tags, num_tags));
    if (meta_graph_def != nullptr) fill_buffer(meta_graph_def, *meta.definition);

    Functions functions;
    const Session loaded =
        formats::load_model({}, meta, {.runtime = runtime, .readable = {"/"}}, functions.importer())
            .session;
    const std::shared_ptr<proto::GraphDef> definition(meta.definition,
                                                      meta.definition->mutable_graph_def());
    functions.add(definition);
    graph->functions = std::move(functions);
    graph->version = definition->versions().producer();
    graph->grow(definition, [&] { graph->graph = loaded.graph(); });
    return new TF_Session{graph->shared_from_this(), runtime, timeout_in(options),
                          loaded.impl().resources};
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  if (session != nullptr) session->closing.request_stop();
  set_ok(status);
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  delete session;
  set_ok(status);
}

void TF_ExtendSession(TF_Session* /*session*/, TF_Status* status) { set_ok(status); }

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                   int num_targets, TF_Buffer* run_metadata, TF_Status* status) {
  std::fill_n(output_values, num_outputs, nullptr);
  guarded(status, [&] {
    require(session != nullptr, "the session is null");
    session->expect_open();
    const int64_t timeout_ms =
        run_options == nullptr ? 0 : parsed<proto::RunOptions>(run_options).timeout_in_ms();
    require(run_metadata == nullptr || run_metadata->data == nullptr,
            "the buffer for the metadata must be empty");
    const Request request{items(inputs, num_inputs), items(outputs, num_outputs),
                          items(targets, num_targets)};
    const std::shared_ptr<const Plan> plan = plan_for(*session, request);
    const StopScope stop(session->stop_options(timeout_ms));
    run(*plan, input_values, output_values);
    if (run_metadata != nullptr) fill_buffer(run_metadata, proto::RunOptions());  // No bytes.
  });
}
