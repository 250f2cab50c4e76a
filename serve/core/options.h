// What the command line and the small configuration files ask for. docs/serving.md describes each.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rillet/model.h"

namespace rillet::serve {

using Clock = std::chrono::steady_clock;

struct BatchingOptions {
  int64_t max_rows = 1000;
  std::chrono::microseconds timeout{0};
  int64_t max_waiting_rows = 10000;
  /// In ascending order. If there are any, a batch is filled up to the next.
  std::vector<int64_t> allowed_sizes;
  bool pads_lengths = false;
};

/// Keys and certificates in PEM form.
struct TlsOptions {
  std::string key;
  std::string certificates;
  /// If not empty, a client must show a certificate that one of these signed.
  std::string client_authorities;
};

struct NetworkOptions {
  std::string host = "127.0.0.1";
  int grpc_port = 8500;
  std::string grpc_socket_path;
  std::vector<std::string> grpc_channel_arguments;
  int rest_port = 8501;
  std::optional<TlsOptions> tls;
  bool rest_uses_tls = true;
  bool allows_cors = false;
  std::vector<std::string> allowed_hosts;
  bool allows_reload = false;
  bool has_page = true;
  /// Empty if there are no metrics.
  std::string metrics_path = "/monitoring/prometheus/metrics";
  bool answers_with_tensor_content = false;
};

struct RequestLimits {
  int64_t request_bytes = int64_t{64} << 20;
  int64_t tensor_bytes = int64_t{256} << 20;
  int64_t queued_requests = 1024;
  int64_t queued_bytes = int64_t{1} << 30;
  int connections = 4096;
  int rest_timeout_ms = 30000;
  int client_timeout_ms = 30000;
  int drain_seconds = 25;
};

struct ModelOptions {
  LoadOptions load;
  int poll_seconds = 1;
  int load_retries = 5;
  int64_t retry_interval_micros = 60'000'000;
  bool warms_up = true;
  int warmup_repeats = 1;
  bool allows_unavailable_labels = false;
};

struct Options {
  std::string model_name;
  std::string model_path;
  std::string config_file;
  int config_poll_seconds = 0;
  std::vector<std::string> plugins;
  /// How many requests or batches run at once.
  int workers = 0;
  ModelOptions models;
  std::optional<BatchingOptions> batching;
  NetworkOptions network;
  RequestLimits limits;
};

}  // namespace rillet::serve
