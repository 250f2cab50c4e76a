// The two servers. Their threads only move bytes, so a slow client occupies no thread.
#pragma once

#include <memory>
#include <string>

#include "core/options.h"

namespace rillet::serve {

class Engine;

/// It listens from when it is made.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Takes no more requests, and returns once those in hand are answered, or have been cancelled at
  /// the deadline. Call it before the transport is destroyed.
  virtual void drain(Clock::time_point deadline) = 0;
};

std::unique_ptr<Transport> start_http(Engine& engine);
std::unique_ptr<Transport> start_grpc(Engine& engine);

/// "host:port", with brackets around an IPv6 address.
inline std::string address_of(const std::string& host, int port) {
  return (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" +
         std::to_string(port);
}

}  // namespace rillet::serve
