#include "pictures.h"

#include <fmt/core.h>

#include "rillet/array.h"
#include "rillet/error.h"
#include "rillet/image_io.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::cli {
namespace {

/// As 8 bits, or as 16 if the values need that.
Tensor as_png_integers(const Tensor& image) {
  const auto lowest = cast(min(image), DType::float64).item<double>();
  const auto highest = cast(max(image), DType::float64).item<double>();
  if (lowest < 0 || highest > UINT16_MAX) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a PNG file holds integers from 0 to {}, but the result's are from {} "
                            "to {}: save it as .npy",
                            UINT16_MAX, lowest, highest));
  }
  return cast(image, highest > UINT8_MAX ? DType::uint16 : DType::uint8);
}

/// From 0 for black to 1 for white.
Tensor as_png_fractions(const Tensor& image, const PixelRange& range) {
  Tensor fractions = (cast(image, DType::float32) - range.first) / (range.second - range.first);
  constexpr double kHalfLevel = 0.5 / UINT8_MAX;
  const Tensor is_inside = fractions >= -kHalfLevel && fractions <= 1 + kHalfLevel;
  if (const auto outside = sum(cast(!is_inside, DType::int64)).item<int64_t>(); outside > 0) {
    fmt::print(stderr, "rillet: clipping {} values that lie outside --pixel-range {},{}\n", outside,
               range.first, range.second);
  }
  return fractions;
}

}  // namespace

void save_picture(const std::string& path, const Tensor& result, const PixelRange& range) {
  const std::optional<Shape> shape = picture_shape(result.shape());
  if (!shape || shape->num_elements() != result.shape().num_elements()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a PNG file holds one image, of the shape [height,width] and perhaps "
                            "up to 4 channels, but the result has the shape {}",
                            to_string(result.shape())));
  }
  Tensor image = reshape(result, *shape);
  if (is_floating(image.dtype())) {
    image = as_png_fractions(image, range);
  } else if (image.dtype() == DType::boolean) {
    image = cast(image, DType::float32);
  } else if (image.dtype() != DType::uint16) {
    image = as_png_integers(image);
  }
  save_png(path, image);
}

}  // namespace rillet::cli
