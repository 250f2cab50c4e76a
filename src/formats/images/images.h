// Image files. An image is an array of [height, width, channels], and an animation one of
// [frames, height, width, channels].
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/array.h"

namespace rillet::formats {

enum class ImageFormat : uint8_t { png, jpeg, gif, bmp, webp };

/// The two agree on most files. Where TensorFlow refuses a picture, both give it as it is shown.
enum class Reading : uint8_t {
  tensorflow,  ///< The values of TensorFlow's ops, which for instance ignore a BMP's palette.
  as_shown,
};

enum class Frames : uint8_t { first, all };

/// Tells the format by the first bytes.
std::optional<ImageFormat> find_image_format(std::string_view start);
/// The same, but throws if it is none of these.
ImageFormat image_format(std::string_view contents);
/// The picture, or the first frame, as a viewer shows it: upright, and with all of its bits.
Array decode_picture(std::string_view contents, int channels);

/// Throws if a header asks for more than `Limits::max_image_values`, or than the memory budget.
void check_image_size(const Shape& shape);
/// An array for decoded pixels. Throws if there are none, or too many.
Array allocate_image(DType dtype, Shape shape);

/// Throws unless `channels` is 1, 3, 4, or 0 for as many as are stored.
void check_channels(int channels);
/// Converts uint8 pixels between grey, RGB and RGBA, as the PNG decoder does.
Array with_channels(const Array& pixels, int channels);

/// `dtype` is uint8 or uint16, or nothing for the one that is stored.
Array decode_png(std::string_view contents, int channels, std::optional<DType> dtype,
                 Reading reading);
/// `compression` is zlib's level, from 0 to 9, or -1 for its default.
std::string encode_png(const Array& image, int compression);

struct JpegDecoding {
  int channels = 0;
  /// Shrinks each side by 1, 2, 4 or 8.
  int ratio = 1;
  bool fancy_upscaling = true;
  bool accurate_transform = false;
  /// Decodes a truncated file as if it ended properly there.
  bool recover_truncated = false;
  /// The share of the rows that must be readable. The others are black.
  float acceptable_fraction = 1;
  /// The top, left, height and width of the part to decode. Empty for all of it.
  Ints window = {};
};
Array decode_jpeg(std::string_view contents, const JpegDecoding& options);
/// Reads only the header.
Shape jpeg_shape(std::string_view contents);

struct JpegEncoding {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  bool density_per_inch = true;  ///< Or else per centimetre.
  int x_density = 300;
  int y_density = 300;
  std::string xmp_metadata = {};
};
std::string encode_jpeg(const Array& image, const JpegEncoding& options);

Array decode_bmp(std::string_view contents, Reading reading);

// These two give an animation, even for a still picture.
Array decode_gif(std::string_view contents, int channels, Frames wanted, Reading reading);
Array decode_webp(std::string_view contents, Frames wanted);

// The Exif data of a file, or nothing.
std::string png_exif(std::string_view contents);
std::string jpeg_exif(std::string_view contents);
std::string webp_exif(std::string_view contents);
/// What may come before that data.
inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);

/// Turns and mirrors an image as its Exif data says.
Array upright(const Array& image, std::string_view exif);

}  // namespace rillet::formats
