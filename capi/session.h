#pragma once

#include <optional>
#include <unordered_map>

#include "core/mutex.h"
#include "graph.h"
#include "graph/resources.h"
#include "graph/subgraph.h"
#include "rillet/limits.h"
#include "rillet/options.h"

struct TF_SessionOptions {
  std::string target;
  /// 0 leaves the choice to TF_NUM_INTRAOP_THREADS, or else to Rillet.
  int threads = 0;
  bool allows_gpu = true;
  std::optional<int> gpu;
  bool logs_placement = false;
  int64_t timeout_ms = 0;
};

namespace rillet::capi {

inline constexpr const char* kCpuName = "/job:localhost/replica:0/task:0/device:CPU:0";
inline constexpr const char* kGpuName = "/job:localhost/replica:0/task:0/device:GPU:0";

/// What one run feeds, fetches and runs.
struct Request {
  std::span<const TF_Output> feeds;
  std::span<const TF_Output> fetches;
  std::span<const TF_Operation* const> targets;
};

struct Plan;
class PartialRun;

/// Throws for options that no session can have. They may be null.
RuntimeOptions runtime_options(const TF_SessionOptions* options);
int64_t timeout_in(const TF_SessionOptions* options);
/// Throws unless the tensor's dtype is `expected`. As in TensorFlow, any shape will do.
Array fed_value(const TF_Tensor* tensor, Output expected);
/// Throws if the value is dead.
TF_Tensor* fetched_tensor(Array value, TF_Output output, TF_DataType dtype);

}  // namespace rillet::capi

/// Unlike `rillet::Session`, it finds a prepared run by addresses rather than by names.
struct TF_Session {
  std::shared_ptr<TF_Graph> graph;
  rillet::RuntimeOptions options;
  /// For runs that have none of their own. 0 is none.
  int64_t timeout_ms = 0;
  std::shared_ptr<rillet::ResourceStore> resources = std::make_shared<rillet::ResourceStore>();
  std::stop_source closing = {};

  rillet::Mutex mutex = {};
  std::unordered_multimap<uint64_t, std::shared_ptr<const rillet::capi::Plan>> plans = {};
  std::map<std::string, std::shared_ptr<rillet::capi::PartialRun>> partial_runs = {};

  void expect_open() const;
  /// What ends a run early: closing the session, or a timeout.
  rillet::StopOptions stop_options(int64_t own_timeout_ms = 0) const;
  /// The graph must be locked.
  rillet::Subgraph subgraph(const rillet::capi::Request& request) const;
};
