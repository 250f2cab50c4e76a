// Decoding and encoding images. As in TensorFlow, the contents decide the format, so DecodePng also
// reads a JPEG file.
#include <algorithm>

#include "formats/images/images.h"
#include "ops/support/common.h"

namespace rillet::ops {
namespace {

using formats::Frames;
using formats::ImageFormat;
using formats::Reading;

bool is_op(const OpContext& op, std::string_view name) { return op.node().op == name; }

int small_int(const OpContext& op, std::string_view attr) {
  return static_cast<int>(std::clamp<int64_t>(op.attr(attr).as_int(), INT32_MIN, INT32_MAX));
}

int channels_of(const OpContext& op) {
  const int channels = is_op(op, "DecodeGif") ? 3 : small_int(op, "channels");
  formats::check_channels(channels);
  return channels;
}

formats::JpegDecoding jpeg_decoding(const Execution& op) {
  if (!op.has_attr("ratio")) return {.channels = channels_of(op)};
  const int ratio = small_int(op, "ratio");
  require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8,
          "ratio must be 1, 2, 4 or 8, got {}", ratio);
  const std::string& method = op.attr("dct_method").as_string();
  require(method.empty() || method == "INTEGER_FAST" || method == "INTEGER_ACCURATE",
          "dct_method must be '', 'INTEGER_FAST' or 'INTEGER_ACCURATE', got '{}'", method);
  return {.channels = channels_of(op),
          .ratio = ratio,
          .fancy_upscaling = op.attr("fancy_upscaling").as_bool(),
          .accurate_transform = method == "INTEGER_ACCURATE",
          .recover_truncated = op.attr("try_recover_truncated").as_bool(),
          .acceptable_fraction = op.attr("acceptable_fraction").as_float(),
          .window = op.num_inputs() > 1 ? op.input(1).to_ints() : Ints()};
}

/// `decode_image` and `decode_gif` ask for the picture even where TensorFlow would misread it.
Reading reading_of(const OpContext& op) {
  return op.node().attrs.find("_as_shown") != nullptr ? Reading::as_shown : Reading::tensorflow;
}

bool gives_animation(const OpContext& op) {
  return is_op(op, "DecodeGif") || is_op(op, "DecodeWebP");
}

bool expands_animations(const OpContext& op) {
  return is_op(op, "DecodeImage") && op.attr("expand_animations").as_bool();
}

void decode_shape(Inference& op) {
  op.with_rank(0, 0);
  const int channels = channels_of(op);
  Shape shape = {kUnknownDim, kUnknownDim, channels == 0 ? kUnknownDim : channels};
  if (is_op(op, "DecodeAndCropJpeg")) {
    merge_dims(op.with_rank(1, 1)[0], 4, "the length of crop_window and 4");
  }
  if (gives_animation(op)) shape = Shape::unknown(1).concat(shape);
  if (!expands_animations(op)) op.set_shape(0, shape);
}

Array decode_frames(const Execution& op, std::string_view contents, ImageFormat format) {
  const bool wants_all = gives_animation(op) || expands_animations(op);
  const Frames wanted = is_op(op, "DecodeImage") && !wants_all ? Frames::first : Frames::all;
  const Array frames =
      format == ImageFormat::gif
          ? formats::decode_gif(contents, channels_of(op), wanted, reading_of(op))
          : formats::with_channels(formats::decode_webp(contents, wanted), channels_of(op));
  if (wants_all) return frames;
  require(frames.shape()[0] == 1, "the image has {} frames: use DecodeGif or DecodeImage",
          frames.shape()[0]);
  return frames.reshaped(frames.shape().slice(1, 4));
}

Array decode_pixels(const Execution& op) {
  const std::string& contents = op.input(0).item<std::string>();
  const ImageFormat format = formats::image_format(contents);
  require(is_op(op, "DecodeImage") || is_op(op, "DecodeBmp") == (format == ImageFormat::bmp),
          "DecodeBmp reads BMP images and no others, and DecodeImage reads all");
  require(!is_op(op, "DecodeAndCropJpeg") || format == ImageFormat::jpeg,
          "the image is not a JPEG");
  if (format == ImageFormat::jpeg) return formats::decode_jpeg(contents, jpeg_decoding(op));
  if (format == ImageFormat::bmp)
    return formats::with_channels(formats::decode_bmp(contents, reading_of(op)), channels_of(op));
  if (format != ImageFormat::png) return decode_frames(op, contents, format);
  const DType dtype = op.output_type().dtype == DType::uint8 ? DType::uint8 : DType::uint16;
  return formats::decode_png(contents, channels_of(op), dtype, reading_of(op));
}

template <class From, class To>
Array scaled(const Array& image, To factor) {
  Array result(dtype_of<To>, image.shape());
  std::transform(image.data<From>().begin(), image.data<From>().end(),
                 result.mutable_data<To>().begin(), [&](From value) { return value * factor; });
  return result;
}

Array converted(const Array& image, DType dtype) {
  if (image.dtype() == dtype) return image;
  if (dtype == DType::uint16) return scaled<uint8_t>(image, uint16_t{256});
  return image.dtype() == DType::uint8
             ? scaled<uint8_t>(image, static_cast<float>(1.0 / UINT8_MAX))
             : scaled<uint16_t>(image, static_cast<float>(1.0 / UINT16_MAX));
}

void run_decode(Execution& op) {
  Array image = converted(decode_pixels(op), op.output_type().dtype);
  if (gives_animation(op) && image.rank() == 3) {
    image = image.reshaped(Shape{1}.concat(image.shape()));
  }
  op.set_output(0, std::move(image));
}

void encode_png_shape(Inference& op) {
  const Shape& shape = op.with_min_rank(0, 3);
  op.set_shape(0, shape.slice(0, shape.rank() - 3));
}

void run_encode_png(Execution& op) {
  const Array& images = op.input(0);
  const Shape shape = images.shape().slice(images.rank() - 3, images.rank());
  int64_t offset = 0;
  for (std::string& contents :
       op.allocate_output(0, op.output_type().shape).mutable_data<std::string>()) {
    contents = formats::encode_png(images.view(offset, shape), small_int(op, "compression"));
    offset += shape.num_elements();
  }
}

void encode_jpeg_shape(Inference& op) {
  op.with_rank(0, 3);
  if (op.num_inputs() > 1) op.with_rank(1, 0);
  op.set_shape(0, {});
}

void run_encode_jpeg(Execution& op) {
  const std::string& format = op.attr("format").as_string();
  const int64_t channels = op.shape(0)[2];
  require(format.empty() || format == (channels == 1 ? "grayscale" : "rgb"),
          "the format '{}' does not suit an image of {} channels", format, channels);
  const std::string& unit = op.attr("density_unit").as_string();
  require(unit == "in" || unit == "cm", "density_unit must be 'in' or 'cm', got '{}'", unit);
  const formats::JpegEncoding options = {
      .quality = small_int(op, "quality"),
      .progressive = op.attr("progressive").as_bool(),
      .optimize_size = op.attr("optimize_size").as_bool(),
      .chroma_downsampling = op.attr("chroma_downsampling").as_bool(),
      .density_per_inch = unit == "in",
      .x_density = small_int(op, "x_density"),
      .y_density = small_int(op, "y_density"),
      .xmp_metadata = op.attr("xmp_metadata").as_string()};
  op.set_output(0, Array::scalar(formats::encode_jpeg(op.input(0), options)));
}

void register_decoders(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const char* signature, Attrs attrs) {
    ops.add({.name = name,
             .doc = doc,
             .signature = signature,
             .attrs = std::move(attrs),
             .shape = decode_shape,
             .run = run_decode});
  };
  const Attrs jpeg_attrs = {{"channels", 0},
                            {"ratio", 1},
                            {"fancy_upscaling", true},
                            {"try_recover_truncated", false},
                            {"acceptable_fraction", 1.0},
                            {"dct_method", ""}};
  add("DecodePng", "The pixels of a PNG image.",
      "contents: string -> image: dtype where dtype: uint8|uint16",
      {{"channels", 0}, {"dtype", DType::uint8}});
  add("DecodeJpeg", "The pixels of a JPEG image.", "contents: string -> image: uint8", jpeg_attrs);
  add("DecodeAndCropJpeg", "The pixels in a window of a JPEG image.",
      "contents: string, crop_window: int32 -> image: uint8", jpeg_attrs);
  add("DecodeGif", "The frames of a GIF image.", "contents: string -> image: uint8", {});
  add("DecodeBmp", "The pixels of a BMP image.", "contents: string -> image: uint8",
      {{"channels", 0}});
  add("DecodeWebP", "The frames of a WebP image.",
      "contents: string -> image: dtype where dtype: uint8",
      {{"channels", 0}, {"dtype", DType::uint8}});
  add("DecodeImage", "The pixels of a PNG, JPEG, GIF, BMP or WebP image.",
      "contents: string -> image: dtype where dtype: uint8|uint16|float32",
      {{"channels", 0}, {"dtype", DType::uint8}, {"expand_animations", true}});
  ops.add({.name = "ExtractJpegShape",
           .doc = "The shape of a JPEG image, from its header.",
           .signature = "contents: string -> image_shape: output_type where output_type: index",
           .attrs = {{"output_type", DType::int32}},
           .shape =
               [](Inference& op) {
                 op.with_rank(0, 0);
                 op.set_shape(0, {3});
               },
           .run =
               [](Execution& op) {
                 const Shape shape = formats::jpeg_shape(op.input(0).item<std::string>());
                 op.set_output(0, Array::from_ints(op.output_type().dtype, shape.to_vector()));
               }});
}

void register_codec_ops(OpRegistry& ops) {
  register_decoders(ops);
  ops.add({.name = "EncodePng",
           .doc = "A PNG file for each image.",
           .signature = "image: T -> contents: string where T: uint8|uint16",
           .attrs = {{"compression", -1}},
           .shape = encode_png_shape,
           .run = run_encode_png});
  ops.add({.name = "EncodeJpeg",
           .doc = "An image as a JPEG file.",
           .signature = "image: uint8 -> contents: string",
           .attrs = {{"format", ""},
                     {"quality", 95},
                     {"progressive", false},
                     {"optimize_size", false},
                     {"chroma_downsampling", true},
                     {"density_unit", "in"},
                     {"x_density", 300},
                     {"y_density", 300},
                     {"xmp_metadata", ""}},
           .shape = encode_jpeg_shape,
           .run = run_encode_jpeg});
  ops.add({.name = "EncodeJpegVariableQuality",
           .doc = "EncodeJpeg, with the quality as an input.",
           .signature = "images: uint8, quality: int32 -> contents: string",
           .shape = encode_jpeg_shape,
           .run = [](Execution& op) {
             const formats::JpegEncoding options = {.quality = op.input(1).item<int32_t>()};
             op.set_output(0, Array::scalar(formats::encode_jpeg(op.input(0), options)));
           }});
}

}  // namespace

extern const OpFamily kImageCodecsFamily = {"Image files", register_codec_ops};

}  // namespace rillet::ops
