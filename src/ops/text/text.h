// Reading words and numbers from text, by TensorFlow's rules and whatever the locale.
#pragma once

#include <string_view>
#include <vector>

#include "core/array.h"

namespace rillet::ops {

inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

/// `text` without white space at either end.
std::string_view stripped(std::string_view text);
/// The pieces between any of the characters in `delimiters`, the empty ones included.
std::vector<std::string_view> split_at_any(std::string_view text, std::string_view delimiters);

/// Sets an element of a string, integer, float32 or float64 array to what `text` spells.
/// Throws if that is no number of the dtype.
void parse_element(std::string_view text, Array& array, int64_t index);

}  // namespace rillet::ops
