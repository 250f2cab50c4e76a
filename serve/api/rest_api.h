#pragma once

#include "running/engine.h"

namespace rillet::serve {

/// What the API needs of a request's head.
struct RestRequest {
  std::string_view method;
  std::string_view target;
  std::string_view content_encoding;
};

/// Answers a request, whose body is in the exchange. Returns the type that a successful answer has.
std::string_view handle_rest(Engine& engine, const RestRequest& request,
                             const ExchangePtr& exchange);

}  // namespace rillet::serve
