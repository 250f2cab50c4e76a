#include "ops/text/text.h"

#include <charconv>
#include <cmath>

#include "core/dispatch.h"

namespace rillet::ops {
namespace {

template <class T, class... Format>
std::errc read_whole(std::string_view text, T& number, Format... format) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, format...);
  return end == text.end() ? error : std::errc::invalid_argument;
}

/// A float that is too large or too small for its dtype is an infinity or zero.
template <class T>
bool read_float(std::string_view text, T& number) {
  const bool is_negative = text.starts_with('-');
  if (is_negative) text.remove_prefix(1);
  const bool is_hex = text.starts_with("0x") || text.starts_with("0X");
  if (is_hex) text.remove_prefix(2);
  if (text.starts_with('-')) return false;
  const auto format = is_hex ? std::chars_format::hex : std::chars_format::general;
  const std::errc error = read_whole(text, number, format);
  if (error == std::errc::result_out_of_range) {
    long double wide = 0;
    const bool is_tiny = read_whole(text, wide, format) == std::errc()
                             ? wide < 1
                             : text.find('-') != std::string_view::npos;
    number = is_tiny ? 0 : INFINITY;
  }
  if (is_negative) number = -number;
  return error != std::errc::invalid_argument;
}

template <class T>
bool read_number(std::string_view text, T& number) {
  text = stripped(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if constexpr (std::is_integral_v<T>) {
    return read_whole(text, number) == std::errc();
  } else {
    return read_float(text, number);
  }
}

}  // namespace

std::string_view stripped(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

std::vector<std::string_view> split_at_any(std::string_view text, std::string_view delimiters) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find_first_of(delimiters);
    pieces.push_back(text.substr(0, end));
  }
  return pieces;
}

void parse_element(std::string_view text, Array& array, int64_t index) {
  if (array.dtype() == DType::string) {
    array.mutable_data<std::string>()[index] = text;
    return;
  }
  constexpr auto kTypes = kFloatTypes | kIndexTypes | TypeList<uint32_t, uint64_t>();
  dispatch(kTypes, array.dtype(), [&]<class T>() {
    require(read_number(text, array.mutable_data<T>()[index]), "'{}' is not a valid {}",
            text.substr(0, 100), array.dtype());
  });
}

}  // namespace rillet::ops
