// HTTP's status codes, and what keeps other sites' pages away from the server.
#pragma once

#include <string>
#include <string_view>

#include "core/options.h"
#include "core/status.h"

namespace rillet::serve {

/// The code that TensorFlow Serving gives.
int http_status_of(ErrorCode code);

/// A browser on this machine can reach a server on loopback, on behalf of any site. This throws
/// `permission_denied` for a request from another origin, or to a name that is made to point here.
void check_caller(std::string_view host, std::string_view origin, bool is_loopback,
                  const NetworkOptions& network);

/// The header lines that tell a browser what it may do with an answer of this type.
std::string browser_headers(std::string_view type, const NetworkOptions& network);

}  // namespace rillet::serve
