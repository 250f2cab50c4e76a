#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>

#include "core/budget.h"
#include "rillet/limits.h"
#include "running/call.h"
#include "wire/streams.h"

namespace rillet::serve {

/// One request and its answer, whichever protocol carries them.
struct Exchange {
  /// REST gives a body, and gRPC a stream over its own buffers, which saves a copy.
  std::string body;
  ByteStream* message = nullptr;
  /// Its part of the bytes and of the requests that the server holds.
  Share bytes, place;
  std::stop_source stop;
  Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> deadline;
  /// The labels of its metrics. The model's name is set once a model is found.
  std::string_view entry_point, api;
  std::string model;
  /// Called exactly once, from any thread. The body counts only if the status is OK.
  std::function<void(const Status& status, std::string body)> reply;

  /// For a `StopScope` that starts now.
  StopOptions stop_options() const {
    if (!deadline) return {.token = stop.get_token()};
    return {std::max(*deadline - Clock::now(), Clock::duration(0)), stop.get_token()};
  }
};
using ExchangePtr = std::shared_ptr<Exchange>;

/// What a decoded request asks for.
struct Job {
  /// Keeps the version loaded for as long as the request needs it.
  std::shared_ptr<const Servable> servable;
  /// The call that may join a batch, if there is one.
  std::optional<Call> call;
  /// Makes the answer's body from the call's outputs.
  std::function<std::string(const NamedTensors& outputs)> encode;
};

}  // namespace rillet::serve
