#include "transport/http_rules.h"

#include <absl/strings/ascii.h>

namespace rillet::serve {
namespace {

std::string without_port(std::string_view host) {
  const size_t end = host.starts_with('[') ? host.find(']') + 1 : host.find(':');
  return absl::AsciiStrToLower(std::string(host.substr(0, end)));
}

/// Whether no other site can control where the name leads.
bool is_local_name(const std::string& name) {
  return name == "localhost" || name.ends_with(".localhost") || name.starts_with('[') ||
         name.find_first_not_of("0123456789.") == std::string::npos;
}

}  // namespace

int http_status_of(ErrorCode code) {
  if (code == kUnavailable) return 503;
  // clang-format off
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::failed_precondition:
    case ErrorCode::out_of_range: return 400;
    case ErrorCode::permission_denied: return 403;
    case ErrorCode::not_found: return 404;
    case ErrorCode::already_exists: return 409;
    case ErrorCode::resource_exhausted: return 429;
    case ErrorCode::cancelled: return 499;
    case ErrorCode::unimplemented: return 501;
    case ErrorCode::deadline_exceeded: return 504;
    default: return 500;
  }
  // clang-format on
}

void check_caller(std::string_view host, std::string_view origin, bool is_loopback,
                  const NetworkOptions& network) {
  const auto is_allowed = [&](const std::string& name) {
    return std::ranges::count(network.allowed_hosts, name, [](const std::string& allowed) {
             return absl::AsciiStrToLower(allowed);
           }) > 0;
  };
  if (const std::string name = without_port(host);
      is_loopback && !is_local_name(name) && !is_allowed(name)) {
    fail(ErrorCode::permission_denied, "the host '{}' is not among --allowed_hosts", name);
  }
  if (origin.empty() || network.allows_cors) return;
  const std::string_view site = origin.substr(origin.rfind('/') + 1);
  if (site != host && !is_allowed(without_port(site))) {
    fail(ErrorCode::permission_denied,
         "a page from {} needs --allowed_hosts or --rest_api_enable_cors_support", origin);
  }
}

std::string browser_headers(std::string_view type, const NetworkOptions& network) {
  std::string lines = "X-Content-Type-Options: nosniff\r\n";
  if (type != "application/json") {
    lines +=
        "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
        "connect-src 'self'; img-src blob: data:; frame-ancestors 'none'\r\n";
  }
  if (network.allows_cors) {
    lines +=
        "Access-Control-Allow-Origin: *\r\nAccess-Control-Allow-Methods: POST, GET\r\n"
        "Access-Control-Allow-Headers: Content-Type\r\n";
  }
  return lines;
}

}  // namespace rillet::serve
