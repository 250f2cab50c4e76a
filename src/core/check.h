// Raising errors, and formatting Rillet's types in their messages.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <vector>

#include "rillet/dtype.h"
#include "rillet/error.h"
#include "rillet/shape.h"

namespace rillet {

using Ints = std::vector<int64_t>;

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

/// Throws. State the rule and the values: whoever runs the node adds its name.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

/// Throws `invalid_argument`.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(ErrorCode::invalid_argument, format, fmt::make_format_args(args...));
}

/// Throws `invalid_argument` unless `condition` holds.
template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) [[unlikely]] {
    throw_error(ErrorCode::invalid_argument, format, fmt::make_format_args(args...));
  }
}

/// Throws `unimplemented` for a part that the build has left out, with the option that adds it.
[[noreturn]] void fail_for_left_out(const char* what, const char* option);

/// Arithmetic on sizes, which throws instead of overflowing.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

/// `axis` in [0, rank), where a negative one counts from the end. Throws if it is out of range.
int normalize_axis(int64_t axis, int64_t rank);

/// "[1,-2,3]".
std::string to_string(const Ints& values);
/// "a, b, c". Past `limit` items it says how many more there are.
std::string join(const std::vector<std::string>& items, size_t limit = SIZE_MAX);

/// Lets fmt print a type that has a `to_string`.
template <class T>
struct ToStringFormatter {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace rillet

template <>
struct fmt::formatter<rillet::DType> : rillet::ToStringFormatter<rillet::DType> {};
template <>
struct fmt::formatter<rillet::Shape> : rillet::ToStringFormatter<rillet::Shape> {};
