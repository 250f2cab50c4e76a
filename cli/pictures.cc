#include "pictures.h"

#include <fmt/core.h>

#include "literals.h"
#include "rillet/array.h"
#include "rillet/error.h"
#include "rillet/image_io.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::cli {
namespace {

constexpr int64_t kMostChannels = 4;

/// A shape whose last size is too large for channels is taken as grey.
bool lacks_channel_axis(const Shape& shape) {
  return shape.rank() == 2 || (shape.rank() == 3 && shape[2] > kMostChannels);
}

/// The height, width and channels within a shape.
std::optional<Shape> image_part(const Shape& shape) {
  if (!shape.has_rank()) return Shape::unknown(3);
  const Shape full = lacks_channel_axis(shape) ? shape.concat({1}) : shape;
  if (full.rank() < 3 || full.rank() > 4 || full.dim(-1) > kMostChannels) return std::nullopt;
  return full.slice(full.rank() - 3, full.rank());
}

[[noreturn]] void refuse_image_shape(const Shape& shape) {
  throw Error(ErrorCode::invalid_argument,
              fmt::format("an image must have the shape [height,width], perhaps after a batch "
                          "size and before up to 4 channels, not {}",
                          to_string(shape)));
}

/// Two channels are grey and alpha.
Tensor load_channels(std::string_view contents, int channels) {
  if (channels != 2) return load_image_from_memory(contents, channels);
  const Tensor alpha = slice(load_image_from_memory(contents, 4), {0, 0, 3}, {-1, -1, 1});
  return concat({load_image_from_memory(contents, 1), alpha}, 2);
}

/// The picture with the rows and columns that `wanted` has, wherever those are known.
Tensor resized_to(const Tensor& picture, const Shape& wanted) {
  Shape size = picture.shape().slice(0, 2);
  if (size.is_compatible_with(wanted.slice(0, 2))) return picture;
  for (const int axis : {0, 1}) {
    if (wanted[axis] != kUnknownDim) size[axis] = wanted[axis];
  }
  fmt::print(stderr, "rillet: resizing an image to {} rows and {} columns\n", size[0], size[1]);
  const Tensor batch = expand_dims(cast(picture, DType::float32), 0);
  return squeeze(call("ResizeBilinear", {batch, size}, {{"half_pixel_centers", true}}), {0});
}

/// Integers get the stored values, and floats the range from black to white.
Tensor as_input_dtype(const Tensor& pixels, DType stored, DType dtype, const PixelRange& range) {
  const Tensor values = cast(pixels, dtype == DType::float64 ? dtype : DType::float32);
  if (is_floating(dtype)) {
    const int white = stored == DType::uint16 ? UINT16_MAX : UINT8_MAX;
    return cast(values / white * (range.second - range.first) + range.first, dtype);
  }
  if (stored == DType::uint16 && dtype == DType::uint8) {
    fmt::print(stderr, "rillet: reducing a 16-bit image to the input's 8 bits\n");
    return cast(floor(round(values) / 256), dtype);
  }
  Tensor result = cast(round(values), dtype);
  if (is_integer(dtype) && any(cast(result, values.dtype()) != round(values)).item<bool>()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("its pixels reach {}, which does not fit {}",
                            max(round(values)).item<float>(), to_string(dtype)));
  }
  return result;
}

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

Tensor picture_for(const TensorSpec& spec, std::string_view contents, const PixelRange& range) {
  const std::optional<Shape> wanted = image_part(spec.shape);
  const int channels = wanted && (*wanted)[2] != kUnknownDim ? static_cast<int>((*wanted)[2]) : 3;
  // Decoding comes first, as it can say what a file is that is no picture.
  const Tensor stored = load_channels(contents, channels);
  if (!wanted) refuse_image_shape(spec.shape);
  const Tensor picture = resized_to(stored, *wanted);

  const Shape shape = picture.shape().slice(0, lacks_channel_axis(spec.shape) ? 2 : 3);
  return reshape(as_input_dtype(picture, stored.dtype(), spec.dtype, range),
                 spec.shape.has_rank() ? with_batch_axes(shape, spec) : Shape{1}.concat(shape));
}

void save_picture(const std::string& path, const Tensor& result, const PixelRange& range) {
  const std::optional<Shape> shape = image_part(result.shape());
  if (!shape) refuse_image_shape(result.shape());
  if (shape->num_elements() != result.shape().num_elements()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a PNG file holds one image, but the result has the shape {}",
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
