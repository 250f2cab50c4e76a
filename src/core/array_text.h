// Arrays as text, in nested brackets.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/array.h"

namespace rillet {

struct TextLayout {
  /// How many elements to show at each end of an axis. A negative number shows all.
  int64_t edge = -1;
  /// Rows are wrapped to this many columns.
  size_t width = SIZE_MAX;
};

/// The row-major offsets of the elements that a layout shows, in order.
Ints shown_offsets(const Shape& shape, const TextLayout& layout);
/// Lays out `words`, which stand for those elements.
std::string nested_text(const Shape& shape, const TextLayout& layout,
                        const std::vector<std::string>& words);

/// `bytes` between two of `quote`, with C's escapes for control characters.
std::string in_quotes(std::string_view bytes, char quote);

/// The array as `str` gives it in NumPy, which leaves out the middle of a large one.
std::string numpy_text(const Array& array);

}  // namespace rillet
