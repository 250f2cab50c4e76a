// Asynchronous TCP and TLS. Only sockets.cc includes Asio, which is slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "core/options.h"

namespace rillet::serve {

/// A client's connection. It allows one read and one write at a time, whose buffers, like the
/// socket, must live until the handler is called.
class Socket {
 public:
  /// Gets the number of bytes, which is 0 if the connection has ended.
  using Handler = std::function<void(size_t count)>;

  virtual ~Socket() = default;

  /// The first read shakes hands, if there is TLS.
  virtual void read_some(std::span<char> buffer, Handler handler) = 0;
  virtual void write_all(std::string_view head, std::string_view body, Handler handler) = 0;
  /// Tells the client that nothing more will come.
  virtual void end_writing() = 0;
  virtual void close() = 0;
};

/// A listening port, and the loop in which all handlers of its sockets run.
class Listener {
 public:
  struct Handlers {
    std::function<void(std::unique_ptr<Socket>)> on_connection;
    /// Called every `kTick`.
    std::function<void()> on_tick;
  };
  static constexpr std::chrono::milliseconds kTick{50};

  Listener(const std::string& host, int port, const std::optional<TlsOptions>& tls,
           Handlers handlers);
  ~Listener();

  bool is_loopback() const;
  /// Runs handlers until `stop`.
  void run();
  /// The only method for other threads: has the loop run `task`.
  void post(std::function<void()> task);
  void stop_accepting();
  void stop();

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace rillet::serve
