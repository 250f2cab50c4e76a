#include "tuning/inputs.h"

#include <algorithm>

#include "rillet/array.h"
#include "rillet/image.h"
#include "rillet/image_io.h"
#include "rillet/indexing.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace tuning {
namespace {

bool is_convertible(DType from, DType to) {
  const bool is_default = from == DType::float64 || from == DType::int64;
  return (is_floating(to) && (is_default || is_floating(from))) ||
         (is_integer(to) && (is_default || is_integer(from)));
}

/// Which elements `after` fails to stand for.
Tensor lost_elements(const Tensor& before, const Tensor& after) {
  if (is_floating(after.dtype())) return is_inf(after) && is_finite(cast(before, DType::float64));
  // Comparing as doubles also shows a change of sign between integers of one size.
  return cast(after, DType::float64) != cast(before, DType::float64);
}

constexpr int64_t kMostChannels = 4;

/// A shape whose last size is too large for channels is taken as grey.
bool lacks_channel_axis(const Shape& shape) {
  return shape.rank() == 2 || (shape.rank() == 3 && shape[2] > kMostChannels);
}

/// Two channels are grey and alpha.
Tensor load_channels(std::string_view contents, int channels) {
  if (channels != 2) return load_image_from_memory(contents, channels);
  const Tensor alpha = slice(load_image_from_memory(contents, 4), {0, 0, 3}, {-1, -1, 1});
  return concat({load_image_from_memory(contents, 1), alpha}, 2);
}

/// The picture with the rows and columns that `wanted` has, wherever those are known.
Tensor resized_to(const Tensor& picture, const Shape& wanted, const Notes& notes) {
  Shape size = picture.shape().slice(0, 2);
  if (size.is_compatible_with(wanted.slice(0, 2))) return picture;
  for (const int axis : {0, 1}) {
    if (wanted[axis] != kUnknownDim) size[axis] = wanted[axis];
  }
  note(notes, "resizing an image to {} rows and {} columns", size[0], size[1]);
  const Tensor batch = expand_dims(cast(picture, DType::float32), 0);
  return squeeze(call("ResizeBilinear", {batch, size}, {{"half_pixel_centers", true}}), {0});
}

}  // namespace

Tensor scaled_pixels(const Tensor& pixels, DType stored, DType dtype, const PixelRange& range,
                     const Notes& notes) {
  const Tensor values = cast(pixels, dtype == DType::float64 ? dtype : DType::float32);
  if (is_floating(dtype)) {
    const int white = stored == DType::uint16 ? UINT16_MAX : UINT8_MAX;
    if (range == PixelRange(0, white)) return cast(values, dtype);
    return cast(values / white * (range.second - range.first) + range.first, dtype);
  }
  if (stored == DType::uint16 && dtype == DType::uint8) {
    note(notes, "reducing a 16-bit image to the input's 8 bits");
    return cast(floor(round(values) / 256), dtype);
  }
  Tensor result = cast(round(values), dtype);
  if (is_integer(dtype) && any(cast(result, values.dtype()) != round(values)).item<bool>())
    fail("its pixels reach {}, which does not fit {}", max(round(values)).item<float>(), dtype);
  return result;
}

Tensor pixels_as_input(const Tensor& pixels, const TensorSpec& input, const PixelRange& range,
                       const Notes& notes) {
  const std::optional<Shape> wanted = picture_shape(input.shape);
  require(wanted.has_value(),
          "an image must have the shape [height,width], perhaps after a batch size and before up "
          "to 4 channels, not {}",
          input.shape);
  const bool repeats = pixels.shape()[2] == 1 && (*wanted)[2] == 3;
  const Tensor picture = resized_to(repeats ? grayscale_to_rgb(pixels) : pixels, *wanted, notes);
  Shape shape = picture.shape();
  if (lacks_channel_axis(input.shape) && shape[2] == 1) shape = shape.slice(0, 2);
  if (shape.rank() < input.shape.rank() || !input.shape.has_rank()) shape = Shape{1}.concat(shape);
  return reshape(scaled_pixels(picture, pixels.dtype(), input.dtype, range, notes), shape);
}

}  // namespace tuning

Tensor convert_input(const Tensor& value, DType dtype, const std::string& name,
                     const Notes& notes) {
  if (value.dtype() == dtype || !tuning::is_convertible(value.dtype(), dtype)) return value;
  Tensor result = cast(value, dtype);
  const Tensor lost = tuning::lost_elements(value, result);
  const std::span<const bool> flags = lost.values<bool>();
  if (const auto first = std::ranges::find(flags, true); first != flags.end()) {
    fail("the input '{}' must be {}, but its {} value {} does not fit that", name, dtype,
         value.dtype(), to_string(reshape(value, {-1})[first - flags.begin()]));
  }
  tuning::note(notes, "converting the input '{}' from {} to {}", name, value.dtype(), dtype);
  return result;
}

std::optional<Shape> picture_shape(const Shape& shape) {
  if (!shape.has_rank()) return Shape::unknown(3);
  const Shape full = tuning::lacks_channel_axis(shape) ? shape.concat({1}) : shape;
  if (full.rank() < 3 || full.rank() > 4 || full.dim(-1) > tuning::kMostChannels)
    return std::nullopt;
  return full.slice(full.rank() - 3, full.rank());
}

Tensor picture_as_input(std::string_view contents, const TensorSpec& input, const PixelRange& range,
                        const Notes& notes) {
  const int64_t channels = picture_shape(input.shape).value_or(Shape::unknown(3))[2];
  // Decoding comes first, as it can say what a file is that is no picture.
  const Tensor stored =
      tuning::load_channels(contents, channels == kUnknownDim ? 3 : static_cast<int>(channels));
  return tuning::pixels_as_input(stored, input, range, notes);
}

}  // namespace rillet
