#include "transport/sockets.h"

// Boost's coroutines need it, and do not include it.
#include <utility>
// The rest.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

#include "core/status.h"
#include "transport/transport.h"

namespace rillet::serve {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
using TcpSocket = asio::basic_stream_socket<tcp, asio::io_context::executor_type>;

auto counting(Socket::Handler handler) {
  return [handler = std::move(handler)](error_code error, size_t count) {
    handler(error ? 0 : count);
  };
}

class AsioSocket : public Socket {
 public:
  AsioSocket(TcpSocket socket, std::optional<asio::ssl::context>& tls) : tcp_(std::move(socket)) {
    error_code ignored;
    tcp_.set_option(tcp::no_delay(true), ignored);
    if (tls) tls_.emplace(tcp_, *tls);
  }

  void read_some(std::span<char> buffer, Handler handler) override {
    const asio::mutable_buffer bytes(buffer.data(), buffer.size());
    if (!tls_) return tcp_.async_read_some(bytes, counting(std::move(handler)));
    if (has_shaken_hands_) return tls_->async_read_some(bytes, counting(std::move(handler)));
    has_shaken_hands_ = true;
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [this, buffer, handler = std::move(handler)](error_code error) {
                            error ? handler(0) : read_some(buffer, handler);
                          });
  }

  void write_all(std::string_view head, std::string_view body, Handler handler) override {
    const std::array parts = {asio::buffer(head), asio::buffer(body)};
    if (tls_) return asio::async_write(*tls_, parts, counting(std::move(handler)));
    asio::async_write(tcp_, parts, counting(std::move(handler)));
  }

  void end_writing() override {
    error_code ignored;
    tcp_.shutdown(tcp::socket::shutdown_send, ignored);
  }

  void close() override {
    // Closing alone would tell the client nothing while a child process has the descriptor too.
    end_writing();
    error_code ignored;
    tcp_.close(ignored);
  }

 private:
  TcpSocket tcp_;
  std::optional<asio::ssl::stream<TcpSocket&>> tls_;
  bool has_shaken_hands_ = false;
};

asio::ssl::context tls_context(const TlsOptions& tls) try {
  asio::ssl::context context(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.use_certificate_chain(asio::buffer(tls.certificates));
  context.use_private_key(asio::buffer(tls.key), asio::ssl::context::pem);
  if (!tls.client_authorities.empty()) {
    context.add_certificate_authority(asio::buffer(tls.client_authorities));
    context.set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
    // Without a name for its sessions, OpenSSL fails a verified client that resumes one.
    constexpr std::array<unsigned char, 6> kName = {'r', 'i', 'l', 'l', 'e', 't'};
    SSL_CTX_set_session_id_context(context.native_handle(), kName.data(), kName.size());
  }
  return context;
} catch (const boost::system::system_error& error) {
  fail(ErrorCode::invalid_argument, "cannot use the key or a certificate: {}",
       error.code().message());
}

}  // namespace

struct Listener::Impl {
  void accept() {
    is_accepting = true;
    acceptor.async_accept(loop, [this](error_code error, TcpSocket socket) {
      is_accepting = false;
      // After a failure, such as running out of descriptors, the next tick tries again.
      if (error) return;
      accept();
      handlers.on_connection(std::make_unique<AsioSocket>(std::move(socket), tls));
    });
  }

  void tick() {
    if (!is_accepting && acceptor.is_open()) accept();
    timer.expires_after(kTick);
    timer.async_wait([this](error_code /*error*/) {
      tick();
      handlers.on_tick();
    });
  }

  Handlers handlers;
  std::optional<asio::ssl::context> tls;
  asio::io_context loop{1};
  tcp::acceptor acceptor{loop};
  asio::steady_timer timer{loop};
  bool is_accepting = false;
};

Listener::Listener(const std::string& host, int port, const std::optional<TlsOptions>& tls,
                   Handlers handlers)
    : impl_(std::make_unique<Impl>()) {
  impl_->handlers = std::move(handlers);
  if (tls) impl_->tls = tls_context(*tls);
  try {
    const tcp::endpoint endpoint(asio::ip::make_address(host), port);
    impl_->acceptor = tcp::acceptor(impl_->loop, endpoint);
  } catch (const boost::system::system_error& error) {
    fail(kUnavailable, "cannot serve HTTP on {}: {}", address_of(host, port),
         error.code().message());
  }
  impl_->tick();
}

Listener::~Listener() = default;

bool Listener::is_loopback() const {
  return impl_->acceptor.local_endpoint().address().is_loopback();
}

void Listener::run() {
  while (!impl_->loop.stopped()) {
    try {
      impl_->loop.run();
    } catch (const std::exception&) {
      // The connection whose handler threw is closed at its deadline.
      log("a connection failed: {}", current_failure().message);
    }
  }
}

void Listener::post(std::function<void()> task) { asio::post(impl_->loop, std::move(task)); }

void Listener::stop_accepting() {
  error_code ignored;
  impl_->acceptor.close(ignored);
}

void Listener::stop() { impl_->loop.stop(); }

}  // namespace rillet::serve
