// gRPC through its generic service, which hands over bytes and so needs no generated stubs.
#include <absl/strings/numbers.h>
#include <absl/synchronization/mutex.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <unordered_set>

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

class GrpcCall;

/// A queue of events. Only its own thread touches `started`.
struct GrpcQueue {
  std::unique_ptr<grpc::ServerCompletionQueue> events;
  std::unordered_set<GrpcCall*> started;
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
  static void await_client(GrpcShared& shared, GrpcQueue& queue) {
    auto* call = new GrpcCall(shared, queue);
    call->context_.AsyncNotifyWhenDone(&call->ended_);
    shared.service.RequestCall(&call->context_, &call->stream_, queue.events.get(),
                               queue.events.get(), &call->started_);
  }

  /// Ends the call if its client has taken too long to send the request or to take the answer.
  void check_client(Clock::time_point now) {
    const std::chrono::milliseconds allowed(shared_.engine.options().limits.client_timeout_ms);
    if (waiting_since_.load() < now - allowed) context_.TryCancel();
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

  GrpcCall(GrpcShared& shared, GrpcQueue& queue)
      : registration_(shared.calls), shared_(shared), queue_(queue) {}

  void on_started(bool is_ok) {
    // The server is shutting down, and a call that never started gets no other event.
    if (!is_ok) return delete this;
    await_client(shared_, queue_);
    queue_.started.insert(this);
    waiting_since_ = Clock::now();
    stream_.Read(&request_, &received_);
  }

  void on_received(bool is_ok) {
    waiting_since_ = Clock::time_point::max();
    exchange_->start = Clock::now();
    exchange_->deadline = deadline();
    try {
      require(is_ok, "the call brought no request");
      exchange_->bytes.grow(static_cast<int64_t>(request_.Length()));
      exchange_->message = &reader_.emplace(&request_);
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

  void reply(const Status& status, const std::string& body) {
    reader_.reset();
    request_.Clear();
    waiting_since_ = Clock::now();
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
    if (--awaited_events_ > 0) return;
    queue_.started.erase(this);
    delete this;
  }

  Registration registration_;
  GrpcShared& shared_;
  GrpcQueue& queue_;
  /// For the client. It is the end of time while the engine has the request.
  std::atomic<Clock::time_point> waiting_since_ = Clock::time_point::max();
  ExchangePtr exchange_ = shared_.engine.new_exchange("GRPC");
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer request_, response_;
  std::optional<grpc::ProtoBufferReader> reader_;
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
  // gRPC would expand a message before it looked at its size.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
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
    for (auto& queue : queues_) queue.events = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (!server_) {
      const NetworkOptions& network = engine.options().network;
      fail(kUnavailable, "cannot serve gRPC on {} {}", address_of(network.host, network.grpc_port),
           network.grpc_socket_path);
    }
    for (GrpcQueue& queue : queues_) {
      for (int call = 0; call < kWaitingCalls; ++call) GrpcCall::await_client(shared_, queue);
      threads_.emplace_back(handle_events, std::ref(queue));
    }
  }

  void drain(Clock::time_point deadline) override {
    server_->Shutdown(std::chrono::system_clock::now() + (deadline - Clock::now()));
    for (int calls = shared_.calls; calls > 0; calls = shared_.calls) shared_.calls.wait(calls);
    for (const auto& queue : queues_) queue.events->Shutdown();
    threads_.clear();
  }

 private:
  static constexpr int kWaitingCalls = 32;
  static constexpr std::chrono::milliseconds kMoment{250};

  /// Handles events for a moment. Returns false once the queue has shut down.
  static bool handle_some_events(grpc::ServerCompletionQueue& events) {
    const Clock::time_point end = Clock::now() + kMoment;
    const gpr_timespec limit = gpr_time_from_millis(kMoment.count(), GPR_TIMESPAN);
    while (Clock::now() < end) {
      void* tag = nullptr;
      bool is_ok = false;
      const auto outcome =
          events.AsyncNext(&tag, &is_ok, gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), limit));
      if (outcome == grpc::CompletionQueue::SHUTDOWN) return false;
      if (outcome == grpc::CompletionQueue::TIMEOUT) break;
      const auto [call, handle] = *static_cast<GrpcCall::Event*>(tag);
      (call->*handle)(is_ok);
    }
    return true;
  }

  static void handle_events(GrpcQueue& queue) {
    while (handle_some_events(*queue.events)) {
      for (GrpcCall* call : queue.started) call->check_client(Clock::now());
    }
  }

  GrpcShared shared_;
  std::vector<GrpcQueue> queues_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<Transport> start_grpc(Engine& engine) {
  // Debian builds Abseil with this check, which slows each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return std::make_unique<GrpcServer>(engine);
}

}  // namespace rillet::serve
