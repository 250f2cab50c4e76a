#include "core/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "rillet/text.h"

namespace rillet {

void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  // Unlike `vformat`, this instantiates the template behind every `format_to`. A clang build needs
  // that, since it mangles the name otherwise than the g++ that built fmt's library.
  std::string message;
  fmt::vformat_to(std::back_inserter(message), format, args);
  throw Error(code, printable_lines(message));
}

void fail_for_left_out(const char* what, const char* option) {
  fail(ErrorCode::unimplemented, "this build of Rillet has no {}: build it with -D{}=ON", what,
       option);
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} is too large", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} * {} is too large", a, b);
  return product;
}

int normalize_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::string to_string(const Ints& values) { return fmt::format("[{}]", fmt::join(values, ",")); }

std::string join(const std::vector<std::string>& items, size_t limit) {
  const std::span shown(items.data(), std::min(items.size(), limit));
  std::string text = printable(fmt::format("{}", fmt::join(shown, ", ")));
  if (items.size() > limit) text += fmt::format(" and {} more", items.size() - limit);
  return text;
}

}  // namespace rillet
