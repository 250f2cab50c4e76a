// What the image formats share.
#include "formats/images/images.h"

#include <algorithm>

#include "core/memory_budget.h"
#include "formats/file_kinds.h"
#include "rillet/limits.h"

namespace rillet::formats {
namespace {

/// With the weights of ITU-R BT.601, in libpng's fixed point.
uint8_t brightness(const uint8_t* rgb) {
  return (9797U * rgb[0] + 19234U * rgb[1] + 3737U * rgb[2]) >> 15U;
}

Array only_frame(const Array& frames) { return frames.reshaped(frames.shape().slice(1, 4)); }

}  // namespace

ImageFormat image_format(std::string_view contents) {
  if (const std::optional<ImageFormat> format = find_image_format(contents)) return *format;
  constexpr std::string_view kExpected = "a PNG, JPEG, GIF, BMP or WebP image";
  InputFile file("the file", contents);
  refuse_known_kind(file, kExpected);
  fail("these {} bytes are not {}", contents.size(), kExpected);
}

std::optional<ImageFormat> find_image_format(std::string_view start) {
  if (start.starts_with("\x89PNG\r\n\x1a\n")) return ImageFormat::png;
  if (start.starts_with("\xff\xd8\xff")) return ImageFormat::jpeg;
  if (start.starts_with("GIF8")) return ImageFormat::gif;
  if (start.starts_with("RIFF") && start.size() > 8 && start.substr(8).starts_with("WEBP"))
    return ImageFormat::webp;
  // Text may start with these letters too.
  if (start.starts_with("BM") && start.find('\0') < 18) return ImageFormat::bmp;
  return std::nullopt;
}

Array decode_picture(std::string_view contents, int channels) {
  check_channels(channels);
  const ImageFormat format = image_format(contents);
  if (format == ImageFormat::png) {
    return upright(decode_png(contents, channels, std::nullopt, Reading::as_shown),
                   png_exif(contents));
  }
  if (format == ImageFormat::jpeg)
    return upright(decode_jpeg(contents, {.channels = channels}), jpeg_exif(contents));
  if (format == ImageFormat::gif)
    return only_frame(decode_gif(contents, channels, Frames::first, Reading::as_shown));
  if (format == ImageFormat::bmp)
    return with_channels(decode_bmp(contents, Reading::as_shown), channels);
  return upright(with_channels(only_frame(decode_webp(contents, Frames::first)), channels),
                 webp_exif(contents));
}

void check_image_size(const Shape& shape) {
  if (shape.num_elements() > limits().max_image_values) {
    fail(ErrorCode::resource_exhausted, "an image of {} is past the limit max_image_values of {}",
         shape, limits().max_image_values);
  }
  require_room(shape.num_elements(), 1);
}

Array allocate_image(DType dtype, Shape shape) {
  require(shape.num_elements() > 0, "an image cannot be empty, but this one is {}", shape);
  check_image_size(shape);
  return {dtype, std::move(shape)};
}

void check_channels(int channels) {
  require(channels == 0 || channels == 1 || channels == 3 || channels == 4,
          "channels must be 0, 1, 3 or 4, got {}", channels);
}

Array with_channels(const Array& pixels, int channels) {
  const int64_t stored = pixels.shape().dim(-1);
  if (channels == 0 || channels == stored) return pixels;
  Array result =
      allocate_image(DType::uint8, pixels.shape().slice(0, pixels.rank() - 1).concat({channels}));
  const uint8_t* from = pixels.data<uint8_t>().data();
  uint8_t* to = result.mutable_data<uint8_t>().data();
  for (int64_t left = pixels.size() / stored; left > 0; --left, from += stored) {
    if (channels == 1) {
      *to++ = brightness(from);
    } else {
      to = stored == 1 ? std::fill_n(to, 3, *from) : std::copy_n(from, 3, to);
    }
    if (channels == 4) *to++ = UINT8_MAX;
  }
  return result;
}

}  // namespace rillet::formats
