#include "models/config_files.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <fstream>
#include <set>
#include <sstream>

#include "wire/tensor_proto.h"

namespace rillet::serve {
namespace {

struct FirstParseError : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
#endif
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, std::string(message));
  }

  std::string text;
};

template <class Message>
Message read_text_message(const std::string& path) {
  const std::ifstream file(path);
  require(file.good(), "cannot read {}", path);
  std::ostringstream text;
  text << file.rdbuf();
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  Message message;
  if (!parser.ParseFromString(text.str(), &message))
    fail(ErrorCode::invalid_argument, "{} is wrong or not supported, in {}", path, error.text);
  return message;
}

void check_model(const pb::ModelConfig& model) {
  const std::string& name = model.name();
  require(!name.empty() && !model.base_path().empty(), "each model needs a name and a base_path");
  require(model.base_path().find("://") == std::string::npos,
          "the base_path of {} must be a local path, not {}", name, model.base_path());
  require(model.model_platform().empty() || model.model_platform() == "tensorflow",
          "the model_platform of {} must be 'tensorflow', not '{}'", name, model.model_platform());
  require(model.GetReflection()->GetUnknownFields(model).empty(),
          "the configuration of {} has a field that is not supported, such as logging_config",
          name);
  const pb::VersionPolicy& policy = model.model_version_policy();
  require(!policy.has_specific() || policy.specific().versions_size() > 0,
          "the 'specific' policy of {} names no version", name);
}

int64_t value_within(const char* name, int64_t value, int64_t least, int64_t most) {
  require(value >= least && value <= most, "{} must be from {} to {}, not {}", name, least, most,
          value);
  return value;
}

}  // namespace

pb::ModelServerConfig models_named_by(const Options& options) {
  if (!options.config_file.empty())
    return read_text_message<pb::ModelServerConfig>(options.config_file);
  pb::ModelServerConfig config;
  pb::ModelConfig& model = *config.mutable_model_config_list()->add_config();
  model.set_name(options.model_name);
  model.set_base_path(options.model_path);
  return config;
}

void check_models(const pb::ModelServerConfig& config) {
  require(config.has_model_config_list(), "the configuration has no model_config_list");
  std::set<std::string> names;
  for (const pb::ModelConfig& model : config.model_config_list().config()) {
    check_model(model);
    require(names.insert(model.name()).second, "two models are named {}", model.name());
  }
}

void read_batching_file(const std::string& path, Options& options) {
  constexpr int64_t kMost = 1'000'000'000;
  const auto file = read_text_message<pb::BatchingParameters>(path);
  BatchingOptions& batching = options.batching.emplace();
  if (file.has_max_batch_size())
    batching.max_rows = value_within("max_batch_size", file.max_batch_size().value(), 1, kMost);
  const int64_t batches =
      file.has_max_enqueued_batches() ? file.max_enqueued_batches().value() : 10;
  batching.max_waiting_rows =
      batching.max_rows * value_within("max_enqueued_batches", batches, 1, kMost);
  if (file.enable_large_batch_splitting().value() && file.has_max_execution_batch_size()) {
    batching.max_rows = value_within("max_execution_batch_size",
                                     file.max_execution_batch_size().value(), 1, batching.max_rows);
  }
  batching.timeout = std::chrono::microseconds(
      value_within("batch_timeout_micros", file.batch_timeout_micros().value(), 0, kMost));
  batching.pads_lengths = file.pad_variable_length_inputs();
  if (file.has_num_batch_threads() && options.workers == 0) {
    // A second thread decodes requests while one runs a batch.
    options.workers = std::max<int>(
        value_within("num_batch_threads", file.num_batch_threads().value(), 1, 1024), 2);
  }

  auto& sizes = batching.allowed_sizes;
  sizes.assign(file.allowed_batch_sizes().begin(), file.allowed_batch_sizes().end());
  require(
      sizes.empty() ||
          (std::ranges::is_sorted(sizes) && sizes.front() > 0 && sizes.back() == batching.max_rows),
      "allowed_batch_sizes must be positive, and rise to the largest batch, {}", batching.max_rows);
}

void read_monitoring_file(const std::string& path, Options& options) {
  const auto prometheus = read_text_message<pb::MonitoringConfig>(path).prometheus_config();
  if (!prometheus.path().empty()) options.network.metrics_path = prometheus.path();
  if (!prometheus.enable()) options.network.metrics_path.clear();
}

void read_ssl_file(const std::string& path, Options& options) {
  const auto file = read_text_message<pb::SSLConfig>(path);
  require(!file.server_key().empty() && !file.server_cert().empty(),
          "{} needs a server_key and a server_cert", path);
  require(!file.client_verify() || !file.custom_ca().empty(),
          "{} needs a custom_ca for client_verify", path);
  options.network.tls = {file.server_key(), file.server_cert(),
                         file.client_verify() ? file.custom_ca() : ""};
}

}  // namespace rillet::serve
