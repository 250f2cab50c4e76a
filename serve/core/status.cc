#include "core/status.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>

#include <cstdio>

#include "rillet/text.h"

namespace rillet::serve {
namespace {

/// A message may quote a client's text of any length, and gRPC's clients take 8 kB of headers.
std::string shortened(std::string_view message) {
  constexpr size_t kLongest = 1000;
  const std::string text = printable(message.substr(0, kLongest + 1));
  return text.size() > kLongest ? printable(text.substr(0, kLongest)) + "..." : text;
}

}  // namespace

Status current_failure() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), shortened(error.what())};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::resource_exhausted, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::internal, shortened(error.what())};
  }
}

void log_line(std::string_view text) {
  const std::string time = absl::FormatTime("%FT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  std::fprintf(stderr, "%s %s\n", time.c_str(), printable(text).c_str());
}

}  // namespace rillet::serve
