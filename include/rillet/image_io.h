// Image files. An image is a tensor of [height, width, channels], and a file's contents are a
// scalar string.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "rillet/operand.h"

namespace rillet {

/// Reads a PNG, JPEG, BMP, GIF or WebP file now, and gives the picture that a viewer shows: turned
/// as its Exif data says, and the first frame of an animation. It is uint16 for a 16-bit PNG, and
/// otherwise uint8. `channels` is as for `decode_image`.
RILLET_API Tensor load_image(const std::string& path, int channels = 0);
RILLET_API Tensor load_image_from_memory(std::string_view contents, int channels = 0);

/// The contents of the file whose path is the scalar string `path`.
RILLET_API Tensor read_file(const Operand& path);

struct DecodeImageOptions {
  /// 1 for grey, 3 for RGB, 4 for RGBA, or 0 for what the file has.
  int channels = 0;
  /// uint8, uint16, or float32 for values in [0, 1].
  DType dtype = DType::uint8;
};
/// Decodes a PNG, JPEG, BMP, GIF or WebP image, or the first frame of an animation, with its rows
/// as they are stored. The pixels are TensorFlow's, but for the few files that it misreads, such as
/// a BMP with a palette.
RILLET_API Tensor decode_image(const Operand& contents, const DecodeImageOptions& options = {});
/// All frames of a GIF, as uint8 [frames, height, width, 3].
RILLET_API Tensor decode_gif(const Operand& contents);

// The encoders take uint8 images, or floating ones with values in [0, 1]. PNG also takes uint16.

struct PngOptions {
  /// From 0, the fastest, to 9, the smallest. -1 is zlib's default.
  int compression = -1;
  /// A height and width to which the image is first resized, bilinearly.
  std::optional<std::array<int64_t, 2>> size = {};
};
/// Encodes an image of 1 to 4 channels.
RILLET_API Tensor encode_png(const Operand& image, const PngOptions& options = {});

struct JpegOptions {
  /// From 0 to 100.
  int quality = 95;
  bool progressive = false;
  /// Stores colour at half the resolution of brightness.
  bool chroma_downsampling = true;
};
/// Encodes an image of 1 or 3 channels.
RILLET_API Tensor encode_jpeg(const Operand& image, const JpegOptions& options = {});

/// Writes a PNG file now, replacing what was there in one step.
RILLET_API void save_png(const std::string& path, const Operand& image,
                         const PngOptions& options = {});

}  // namespace rillet
