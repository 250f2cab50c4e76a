// gRPC through its generic service, which hands over bytes and so needs no generated stubs.
#include <absl/strings/numbers.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>

#include "api/grpc_api.h"
#include "core/system.h"
#include "transport/transport.h"

namespace rillet::serve {
namespace {

/// What the calls of one server share.
struct GrpcShared {
  Engine& engine;
  grpc::AsyncGenericService service;
  /// Those that are under way or waiting for a client.
  std::atomic<int> calls = 0;
};

/// One call, from waiting for a client to the status. Its events all come on its queue's thread.
class GrpcCall {
 public:
  /// The tag of an operation: what to do when it ends.
  struct Event {
    GrpcCall* call;
    void (GrpcCall::*handle)(bool is_ok);
  };

  /// The call deletes itself.
  static void await_client(GrpcShared& shared, grpc::ServerCompletionQueue& queue) {
    auto* call = new GrpcCall(shared, queue);
    call->context_.AsyncNotifyWhenDone(&call->ended_);
    shared.service.RequestCall(&call->context_, &call->stream_, &queue, &queue, &call->started_);
  }

 private:
  /// Counts the call for longer than its other members live.
  struct Registration {
    explicit Registration(std::atomic<int>& calls) : calls(calls) { ++calls; }
    ~Registration() {
      if (--calls == 0) calls.notify_all();
    }
    std::atomic<int>& calls;
  };

  GrpcCall(GrpcShared& shared, grpc::ServerCompletionQueue& queue)
      : registration_(shared.calls), shared_(shared), queue_(queue) {}

  void on_started(bool is_ok) {
    // The server is shutting down, and a call that never started gets no other event.
    if (!is_ok) return delete this;
    await_client(shared_, queue_);
    stream_.Read(&request_, &received_);
  }

  void on_received(bool is_ok) {
    exchange_->start = Clock::now();
    exchange_->deadline = deadline();
    try {
      require(is_ok, "the call brought no request");
      exchange_->bytes.grow(static_cast<int64_t>(request_.Length()));
      exchange_->body = take_request();
    } catch (const std::exception&) {
      return reply(current_failure(), {});
    }
    exchange_->reply = std::bind_front(&GrpcCall::reply, this);
    handle_grpc(shared_.engine, context_.method(), exchange_);
  }

  std::optional<Clock::time_point> deadline() const {
    const auto left = context_.deadline() - std::chrono::system_clock::now();
    if (left > std::chrono::years(1)) return {};
    return Clock::now() + left;
  }

  std::string take_request() {
    std::vector<grpc::Slice> slices;
    require(request_.Dump(&slices).ok(), "the request cannot be read");
    std::string bytes;
    bytes.reserve(request_.Length());
    for (const grpc::Slice& slice : slices)
      bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    request_.Clear();
    return bytes;
  }

  void reply(const Status& status, const std::string& body) {
    if (!status.ok())
      return stream_.Finish({static_cast<grpc::StatusCode>(status.code), status.message}, &sent_);
    const grpc::Slice slice(body);
    response_ = grpc::ByteBuffer(&slice, 1);
    stream_.WriteAndFinish(response_, {}, grpc::Status::OK, &sent_);
  }

  /// The status has gone out, or the client has given up.
  void on_ended(bool is_ok) {
    exchange_->stop.request_stop();
    release(is_ok);
  }

  void release(bool /*is_ok*/) {
    if (--awaited_events_ == 0) delete this;
  }

  Registration registration_;
  GrpcShared& shared_;
  grpc::ServerCompletionQueue& queue_;
  ExchangePtr exchange_ = shared_.engine.new_exchange("GRPC");
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer request_, response_;
  Event started_{this, &GrpcCall::on_started};
  Event received_{this, &GrpcCall::on_received};
  Event sent_{this, &GrpcCall::release};
  Event ended_{this, &GrpcCall::on_ended};
  /// `sent_` and `ended_`, which come in either order.
  int awaited_events_ = 2;
};

std::shared_ptr<grpc::ServerCredentials> credentials_for(const std::optional<TlsOptions>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->client_authorities.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                      : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->client_authorities;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificates});
  return grpc::SslServerCredentials(options);
}

void add_channel_argument(grpc::ServerBuilder& builder, const std::string& argument) {
  const size_t equals = argument.find('=');
  require(equals != std::string::npos, "--grpc_channel_arguments takes NAME=VALUE, not '{}'",
          argument);
  const std::string name = argument.substr(0, equals);
  const std::string value = argument.substr(equals + 1);
  if (int number = 0; absl::SimpleAtoi(value, &number)) {
    builder.AddChannelArgument(name, number);
  } else {
    builder.AddChannelArgument(name, value);
  }
}

void configure(grpc::ServerBuilder& builder, const Options& options) {
  const NetworkOptions& network = options.network;
  const auto credentials = credentials_for(network.tls);
  if (network.grpc_port != 0)
    builder.AddListeningPort(address_of(network.host, network.grpc_port), credentials);
  if (!network.grpc_socket_path.empty())
    builder.AddListeningPort("unix:" + network.grpc_socket_path, credentials);
  builder.SetMaxReceiveMessageSize(static_cast<int>(options.limits.request_bytes));
  // This bounds the messages that are still arriving.
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(
      std::max<int64_t>(options.limits.queued_bytes, int64_t{256} << 20)));
  // Otherwise a second server on the same port would silently take half the traffic.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             options.limits.client_timeout_ms);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 4096);
  for (const std::string& argument : network.grpc_channel_arguments)
    add_channel_argument(builder, argument);
}

class GrpcServer : public Transport {
 public:
  explicit GrpcServer(Engine& engine) : shared_{engine} {
    grpc::ServerBuilder builder;
    configure(builder, engine.options());
    builder.RegisterAsyncGenericService(&shared_.service);
    queues_.resize(std::clamp(usable_cores() / 4, 1, 8));
    for (auto& queue : queues_) queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_) {
      const NetworkOptions& network = engine.options().network;
      fail(kUnavailable, "cannot serve gRPC on {} {}", address_of(network.host, network.grpc_port),
           network.grpc_socket_path);
    }
    for (const auto& queue : queues_) {
      for (int call = 0; call < kWaitingCalls; ++call) GrpcCall::await_client(shared_, *queue);
      threads_.emplace_back(handle_events, std::ref(*queue));
    }
  }

  void drain(Clock::time_point deadline) override {
    server_->Shutdown(std::chrono::system_clock::now() + (deadline - Clock::now()));
    for (int calls = shared_.calls; calls > 0; calls = shared_.calls) shared_.calls.wait(calls);
    for (const auto& queue : queues_) queue->Shutdown();
    threads_.clear();
  }

 private:
  static constexpr int kWaitingCalls = 32;

  static void handle_events(grpc::ServerCompletionQueue& queue) {
    void* tag = nullptr;
    for (bool is_ok = false; queue.Next(&tag, &is_ok);) {
      const auto [call, handle] = *static_cast<GrpcCall::Event*>(tag);
      (call->*handle)(is_ok);
    }
  }

  GrpcShared shared_;
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<Transport> start_grpc(Engine& engine) {
  return std::make_unique<GrpcServer>(engine);
}

}  // namespace rillet::serve
