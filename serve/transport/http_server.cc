// The HTTP server: the set of connections, its limit and its end.
#include <thread>

#include "core/system.h"
#include "transport/http_connection.h"
#include "transport/transport.h"

namespace rillet::serve {
namespace {

Listener listen_for(const NetworkOptions& network, Listener::Handlers handlers) {
  return {network.host, network.rest_port, network.rest_uses_tls ? network.tls : std::nullopt,
          std::move(handlers)};
}

class HttpServer : public Transport {
 public:
  explicit HttpServer(Engine& engine)
      // Half the descriptors are left for gRPC and for loading models.
      : most_connections_(
            std::min<int64_t>(engine.options().limits.connections, raise_open_file_limit() / 2)),
        listener_(listen_for(engine.options().network, {std::bind_front(&HttpServer::admit, this),
                                                        std::bind_front(&HttpServer::tick, this)})),
        shared_{engine, listener_, listener_.is_loopback()},
        thread_([this] { listener_.run(); }) {}

  void drain(Clock::time_point deadline) override {
    listener_.post([this, deadline] {
      listener_.stop_accepting();
      shared_.is_draining = true;
      drain_deadline_ = deadline;
    });
    thread_.join();
  }

 private:
  void admit(std::unique_ptr<Socket> socket) {
    if (connections_.size() >= most_connections_) forget_closed();
    if (connections_.size() >= most_connections_ && !close_stalest()) return;
    connections_.push_back(std::make_shared<HttpConnection>(shared_, std::move(socket)));
    connections_.back()->start();
  }

  /// Makes room, so that clients which hold connections open cannot keep others out.
  bool close_stalest() {
    const auto& stalest = *std::ranges::min_element(connections_, {}, [](const auto& connection) {
      return connection->waiting_since().value_or(Clock::time_point::max());
    });
    if (stalest->waiting_since()) stalest->close();
    return stalest->is_closed();
  }

  void forget_closed() {
    std::erase_if(connections_, [](const auto& connection) { return connection->is_closed(); });
  }

  void tick() {
    const Clock::time_point now = Clock::now();
    for (const auto& connection : connections_)
      now < drain_deadline_ ? connection->check_deadline(now) : connection->close();
    forget_closed();
    if (shared_.is_draining && connections_.empty() && shared_.unanswered == 0) listener_.stop();
  }

  size_t most_connections_;
  Listener listener_;
  HttpShared shared_;
  std::vector<std::shared_ptr<HttpConnection>> connections_;
  Clock::time_point drain_deadline_ = Clock::time_point::max();
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Transport> start_http(Engine& engine) {
  return std::make_unique<HttpServer>(engine);
}

}  // namespace rillet::serve
