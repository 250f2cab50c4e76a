#include "flags.h"

#include <CLI/CLI.hpp>
#include <filesystem>
#include <map>

#include "core/system.h"
#include "models/config_files.h"

namespace rillet::serve {
namespace {

/// The flags that are not kept in `Options` as they are given.
struct RawFlags {
  std::string batching_file, monitoring_file, ssl_file;
  bool enables_batching = false;
  int parallelism = 0;
};

/// Adds flags under one heading of the help.
struct Section {
  CLI::App& app;
  std::string heading;

  template <class Value>
  CLI::Option* value(const std::string& name, Value& target, const std::string& description) const {
    return app.add_option(name, target, description)->group(heading);
  }
  CLI::Option* list(const std::string& name, std::vector<std::string>& target,
                    const std::string& description) const {
    return value(name, target, description)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  template <class Number>
  void number(const std::string& name, Number& target, int64_t least, int64_t most,
              const std::string& description) const {
    value(name, target, description)
        ->capture_default_str()
        ->check(CLI::Range(least, most).description(""));
  }
  void size(const std::string& name, int64_t& target, int64_t most,
            const std::string& description) const {
    value(name, target, description)
        ->transform(CLI::AsSizeValue(false).description(""))
        ->check(CLI::Range(int64_t{1}, most).description(""))
        ->type_name("SIZE");
  }
  /// It also takes =true and =false.
  void toggle(const std::string& name, bool& target, const std::string& description) const {
    app.add_flag(name, target, description)->group(heading);
  }
};

constexpr int64_t kMostInt = INT32_MAX;
constexpr int64_t kMostBytes = int64_t{1} << 50;

void add_model_flags(const Section& add, Options& options) {
  ModelOptions& models = options.models;
  add.value("--model_base_path", options.model_path, "The same as the model above");
  add.value("--model_name", options.model_name,
            "Its name in requests [the path's last part; with --model_base_path, default]");
  add.value("--model_config_file", options.config_file, "Several models, with versions and labels");
  add.number("--model_config_file_poll_wait_seconds", options.config_poll_seconds, 0, kMostInt,
             "How often that file is read again; 0 is never");
  add.number("--file_system_poll_wait_seconds", models.poll_seconds, -1, kMostInt,
             "How often new versions are looked for; 0 is never");
  add.number("--max_num_load_retries", models.load_retries, 0, kMostInt,
             "For a broken version whose files do not change");
  add.number("--load_retry_interval_micros", models.retry_interval_micros, 0, kMostBytes,
             "The time between those");
  add.toggle("--enable_model_warmup", models.warms_up, "Runs a version before it serves [true]");
  add.number("--num_request_iterations_for_warmup", models.warmup_repeats, 0, kMostInt,
             "How often each recorded request is replayed");
  add.toggle("--allow_version_labels_for_unavailable_models", models.allows_unavailable_labels,
             "Lets a label name a version that is not loaded");
  add.list("--saved_model_tags", models.load.tags, "The tags of a SavedModel's graph [serve]");
  add.list("--plugin", options.plugins, "A shared library of custom ops");
  add.list("--allow_read", models.load.readable, "What models may read, besides their own files");
}

void add_network_flags(const Section& add, NetworkOptions& network, RawFlags& raw) {
  add.value("--host", network.host, "The address to listen on; 0.0.0.0 or :: is all [127.0.0.1]");
  add.number("--port", network.grpc_port, 0, 65535, "For gRPC; 0 is none");
  add.number("--rest_api_port", network.rest_port, 0, 65535, "For REST and the page; 0 is none");
  add.value("--grpc_socket_path", network.grpc_socket_path, "A Unix socket for gRPC");
  add.list("--grpc_channel_arguments", network.grpc_channel_arguments, "gRPC's own, as NAME=VALUE");
  add.value("--ssl_config_file", raw.ssl_file, "The key and the certificates for TLS");
  add.toggle("--rest_api_tls", network.rest_uses_tls, "Whether those apply to REST too [true]");
  add.toggle("--rest_api_enable_cors_support", network.allows_cors, "Lets any site's pages call");
  add.list("--allowed_hosts", network.allowed_hosts, "The names of proxies in front of the server");
  add.toggle("--allow_config_reload", network.allows_reload,
             "Lets any gRPC client change the models");
  add.toggle("--enable_page", network.has_page, "Serves the page at / [true]");
  add.value("--monitoring_config_file", raw.monitoring_file,
            "Moves the metrics, or turns them off");
  add.toggle("--enable_serialization_as_tensor_content", network.answers_with_tensor_content,
             "Puts the numbers of gRPC's answers in tensor_content");
}

void add_computing_flags(const Section& add, Options& options, RawFlags& raw) {
  RuntimeOptions& runtime = options.models.load.runtime;
  add.toggle("--enable_batching", raw.enables_batching, "Runs concurrent requests together");
  add.value("--batching_parameters_file", raw.batching_file, "How");
  add.number("--threads,--tensorflow_intra_op_parallelism", runtime.threads, 0, 1024,
             "The threads of one run; 0 is one for each core");
  add.number("--workers,--tensorflow_inter_op_parallelism", options.workers, 0, 1024,
             "The runs at one time; 0 is one for each core");
  add.number("--tensorflow_session_parallelism", raw.parallelism, 0, 1024, "Sets both");
  static const std::map<std::string, Backend> backends = {
      {"cpu", Backend::cpu}, {"reference", Backend::reference}, {"cuda", Backend::cuda}};
  const auto set_backend = [&](const std::string& name) { runtime.backend = backends.at(name); };
  add.app.add_option_function<std::string>("--backend", set_backend, "What computes [cpu]")
      ->check(CLI::IsMember(backends))
      ->group(add.heading);
  add.value("--gpu", runtime.gpu, "Which one cuda uses [0]");
  add.toggle("--tf32", runtime.tf32, "Lets a GPU multiply faster, with 10 bits of precision");
  add.toggle("--winograd", runtime.winograd, "Faster 3x3 convolutions, which round differently");
  const auto set_precision = [&](const std::string& name) {
    runtime.precision = name == "bfloat16" ? Precision::bfloat16 : Precision::float32;
  };
  add.app
      .add_option_function<std::string>("--precision,--mixed_precision", set_precision,
                                        "Of float32 products, where that is faster [float32]")
      ->check(CLI::IsMember({"float32", "bfloat16"}))
      ->group(add.heading);
}

void add_limit_flags(const Section& add, Options& options) {
  RequestLimits& limits = options.limits;
  add.size("--max_request_bytes", limits.request_bytes, kMostInt, "Of a body or a message [64MB]");
  add.size("--max_tensor_bytes", limits.tensor_bytes, kMostBytes,
           "Of its inputs, or its outputs [256MB]");
  add.size("--max_queued_bytes", limits.queued_bytes, kMostBytes, "Of all requests in hand [1GB]");
  add.number("--max_queued_requests", limits.queued_requests, 1, kMostInt, "Waiting or running");
  add.number("--max_connections", limits.connections, 1, kMostInt, "For REST");
  add.value("--max_memory", options.models.load.max_memory, "Of one version [3/4 of the machine's]")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
  add.number("--rest_api_timeout_in_ms", limits.rest_timeout_ms, 1, kMostInt,
             "For computing an answer");
  add.number("--client_timeout_ms", limits.client_timeout_ms, 1, kMostInt,
             "For sending a request, and for taking its answer");
  add.number("--drain_seconds", limits.drain_seconds, 0, kMostInt, "For requests after SIGTERM");
}

/// TensorFlow Serving's other flags, which the help does not show.
void add_foreign_flags(CLI::App& app) {
  // These tune its internals, and change no answer.
  for (const char* name :
       {"--rest_api_num_threads", "--grpc_max_threads", "--num_load_threads",
        "--num_unload_threads", "--num_tflite_pools", "--num_tflite_interpreters_per_pool"}) {
    app.add_option(name)->check(CLI::Number)->group("");
  }
  for (const char* name :
       {"--flush_filesystem_caches", "--remove_unused_fields_from_bundle_metagraph",
        "--xla_cpu_compilation_enabled", "--xla_gpu_compilation_enabled", "--skip_initialize_tpu",
        "--enable_grpc_healthcheck_service"}) {
    app.add_flag(name)->group("");
  }
  // These would change what the server does, unless they are off.
  for (const char* name :
       {"--enable_per_model_batching_parameters", "--tensorflow_session_config_file",
        "--use_alts_credentials", "--platform_config_file", "--per_process_gpu_memory_fraction",
        "--prefer_tflite_model", "--enable_signature_method_name_check", "--enable_profiler",
        "--thread_pool_factory_config_file"}) {
    const auto refuse_unless_off = [name](const std::string& value) {
      if (value != "false" && value != "0" && value != "0.0")
        throw CLI::ValidationError(name, "Rillet does not support this option");
    };
    app.add_flag(name)->each(refuse_unless_off)->group("");
  }
}

std::string name_from_path(const std::string& path) {
  std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  std::string name = whole.filename().string();
  return std::filesystem::is_directory(whole) ? name : name.substr(0, name.find('.', 1));
}

/// Fills in what follows from the flags, and from the files that they name.
void complete(Options& options, const RawFlags& raw, const std::string& positional_path) {
  if (!positional_path.empty()) options.model_path = positional_path;
  if (options.model_path.empty() && options.config_file.empty())
    throw CLI::RequiredError("A model, --model_base_path or --model_config_file");
  if (!raw.batching_file.empty() && !raw.enables_batching)
    throw CLI::ValidationError("--batching_parameters_file needs --enable_batching");
  NetworkOptions& network = options.network;
  if (network.grpc_port == 0 && network.rest_port == 0 && network.grpc_socket_path.empty())
    throw CLI::ValidationError("--port and --rest_api_port cannot both be 0");

  if (options.model_name.empty())
    options.model_name = positional_path.empty() ? "default" : name_from_path(positional_path);
  if (network.host == "localhost") network.host = "127.0.0.1";
  ModelOptions& models = options.models;
  models.warmup_repeats = std::max(models.warmup_repeats, 1);
  if (!models.load.max_memory) models.load.max_memory = usable_memory() / 4 * 3;
  if (raw.parallelism > 0) models.load.runtime.threads = options.workers = raw.parallelism;
  if (raw.enables_batching) options.batching.emplace();
  if (!raw.batching_file.empty()) read_batching_file(raw.batching_file, options);
  if (!raw.monitoring_file.empty()) read_monitoring_file(raw.monitoring_file, options);
  if (!raw.ssl_file.empty()) read_ssl_file(raw.ssl_file, options);
}

/// The arguments in reverse, as CLI11 takes them, less any `--flag=`: scripts write that for a
/// flag that is not set, and CLI11 would take the next argument for its value.
std::vector<std::string> arguments_to_parse(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  std::erase_if(arguments, [](const std::string& argument) {
    return argument.starts_with("--") && argument.find('=') == argument.size() - 1;
  });
  std::ranges::reverse(arguments);
  return arguments;
}

}  // namespace

std::variant<Options, int> parse_flags(int argc, char** argv) {
  Options options;
  RawFlags raw;
  std::string positional_path;
  CLI::App app("Serves models over TensorFlow Serving's REST and gRPC protocols.", "rillet serve");
  app.set_version_flag("--version", "rillet " RILLET_VERSION);
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.footer(
      "Examples:\n  rillet serve export/classifier\n"
      "  rillet serve --model_config_file=models.config --enable_batching");
  CLI::Option* model = app.add_option(
      "model", positional_path, "A model, or a folder with a numbered folder for each version");
  add_model_flags({app, "Models"}, options);
  add_network_flags({app, "Network"}, options.network, raw);
  add_computing_flags({app, "Computing"}, options, raw);
  add_limit_flags({app, "Limits"}, options);
  add_foreign_flags(app);
  model->type_name("PATH")->excludes("--model_base_path", "--model_config_file");
  try {
    app.parse(arguments_to_parse(argc, argv));
    complete(options, raw, positional_path);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return options;
}

}  // namespace rillet::serve
