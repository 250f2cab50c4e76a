// The program behind `rillet serve`: its start, its end and its exit status.
#include <cstdio>
#include <cstdlib>

#include "core/system.h"
#include "flags.h"
#include "rillet/custom_op.h"
#include "running/engine.h"
#include "transport/transport.h"

namespace rillet::serve {
namespace {

constexpr std::chrono::seconds kTimeToCancel{4};

void prepare_library(const Options& options) {
  set_default_options(options.models.load.runtime);
  Limits bounds = limits();
  // A small picture file can decode to a huge tensor of floats.
  bounds.max_image_values =
      std::max<int64_t>(options.limits.tensor_bytes / static_cast<int64_t>(sizeof(float)), 1);
  set_limits(bounds);
  for (const std::string& plugin : options.plugins) load_plugin(plugin);
}

using Transports = std::vector<std::unique_ptr<Transport>>;

void listen(Engine& engine, Transports& transports) {
  const NetworkOptions& network = engine.options().network;
  if (network.rest_port != 0) transports.push_back(start_http(engine));
  if (network.grpc_port != 0 || !network.grpc_socket_path.empty())
    transports.push_back(start_grpc(engine));
  if (network.grpc_port != 0) log("gRPC is at {}", address_of(network.host, network.grpc_port));
  if (network.rest_port != 0) {
    log("REST is at {}://{}/", network.tls && network.rest_uses_tls ? "https" : "http",
        address_of(network.host, network.rest_port));
  }
}

void drain(Engine& engine, const Transports& transports) {
  engine.start_draining();
  const auto deadline = Clock::now() + std::chrono::seconds(engine.options().limits.drain_seconds);
  std::vector<std::jthread> drains;
  for (const auto& transport : transports)
    drains.emplace_back([&transport, deadline] { transport->drain(deadline); });
}

/// For work that cannot be cancelled, such as a drawing or a load.
void exit_after(std::chrono::seconds time) {
  std::thread([time] {
    std::this_thread::sleep_for(time);
    log("stopped with work still running");
    std::quick_exit(1);
  }).detach();
}

[[noreturn]] void serve(const Options& options) {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  // Otherwise each request with text that is not UTF-8 would add a line to the log.
  const google::protobuf::LogSilencer silencer;
#endif
  keep_free_memory();
  prepare_library(options);
  Engine engine(options);
  catch_stop_signals();
  Transports transports;
  try {
    listen(engine, transports);
  } catch (const std::exception&) {
    drain(engine, transports);
    throw;
  }
  wait_for_stop_signal();
  log("draining");
  exit_after(std::chrono::seconds(options.limits.drain_seconds) + kTimeToCancel);
  drain(engine, transports);
  log("stopped");
  // Destructors would wait for a version that is being loaded for nobody.
  std::quick_exit(0);
}

}  // namespace
}  // namespace rillet::serve

int main(int argc, char** argv) {
  using namespace rillet::serve;
  try {
    const std::variant<Options, int> parsed = parse_flags(argc, argv);
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    serve(std::get<Options>(parsed));
  } catch (const std::exception&) {
    const Status status = current_failure();
    std::fprintf(stderr, "rillet: %s\n", status.message.c_str());
    return status.code == rillet::ErrorCode::unimplemented ? 3 : 1;
  }
}
