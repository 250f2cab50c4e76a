// How failures are thrown, and how they travel to a client.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "rillet/error.h"

namespace rillet::serve {

/// The two codes of gRPC that the server needs and the library does not.
inline constexpr auto kOk = static_cast<ErrorCode>(0);
inline constexpr auto kUnavailable = static_cast<ErrorCode>(14);

struct Status {
  ErrorCode code = kOk;
  std::string message = {};

  bool ok() const { return code == kOk; }
};

/// The exception that is being handled. Its message is printable, and short enough for a header.
Status current_failure();

template <class... Values>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Values...> format, Values&&... values) {
  throw Error(code, fmt::format(format, std::forward<Values>(values)...));
}

/// Throws an `invalid_argument` error unless `condition` holds.
template <class... Values>
void require(bool condition, fmt::format_string<Values...> format, Values&&... values) {
  if (!condition) fail(ErrorCode::invalid_argument, format, std::forward<Values>(values)...);
}

/// "'a', 'b'", for a message.
template <class Map>
std::string quoted_keys(const Map& map) {
  std::string text;
  for (const auto& [key, value] : map) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", key);
  return text;
}

/// Writes one printable line, with the time, to standard error.
void log_line(std::string_view text);

template <class... Values>
void log(fmt::format_string<Values...> format, Values&&... values) {
  log_line(fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace rillet::serve
