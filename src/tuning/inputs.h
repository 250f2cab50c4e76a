#pragma once

#include <fmt/core.h>

#include "core/check.h"
#include "rillet/inputs.h"

namespace rillet::tuning {

template <class... Args>
void note(const Notes& notes, fmt::format_string<const Args&...> format, const Args&... args) {
  if (notes) notes(fmt::vformat(format, fmt::make_format_args(args...)));
}

inline Ints sizes_but_ones(const Shape& shape) {
  Ints sizes = shape.to_vector();
  std::erase(sizes, 1);
  return sizes;
}

/// As `picture_as_input`, for [height, width, channels] of uint8 or uint16. Grey is repeated for
/// colour.
Tensor pixels_as_input(const Tensor& pixels, const TensorSpec& input, const PixelRange& range,
                       const Notes& notes = {});
/// Integers get the stored values, and floats the range from black to white.
Tensor scaled_pixels(const Tensor& pixels, DType stored, DType dtype, const PixelRange& range,
                     const Notes& notes = {});

}  // namespace rillet::tuning
