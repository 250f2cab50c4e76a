#include "rillet/image_io.h"

#include "formats/file.h"
#include "formats/images/images.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet {
namespace {

Tensor as_integers(const Operand& image) {
  if (!is_floating(image.dtype())) return image.tensor();
  return cast(round(clip(cast(image, DType::float32), 0, 1) * UINT8_MAX), DType::uint8);
}

Tensor resized(const Tensor& image, const std::array<int64_t, 2>& size) {
  const Tensor batch = call("ResizeBilinear", {expand_dims(image, 0), {size[0], size[1]}},
                            {{"half_pixel_centers", true}});
  return cast(round(squeeze(batch, {0})), image.dtype());
}

}  // namespace

Tensor read_file(const Operand& path) { return call("ReadFile", {path}); }

Tensor decode_image(const Operand& contents, const DecodeImageOptions& options) {
  return call("DecodeImage", {contents},
              {{"channels", options.channels},
               {"dtype", options.dtype},
               {"expand_animations", false},
               {"_as_shown", true}});
}

Tensor decode_gif(const Operand& contents) {
  return call("DecodeGif", {contents}, {{"_as_shown", true}});
}

Tensor load_image(const std::string& path, int channels) {
  const std::string contents = formats::InputFile::file_or_pipe(path).read_all();
  try {
    return load_image_from_memory(contents, channels);
  } catch (const Error& error) {
    fail(error.code(), "cannot read the image {}: {}", path, error.what());
  }
}

Tensor load_image_from_memory(std::string_view contents, int channels) {
  return to_tensor(formats::decode_picture(contents, channels));
}

Tensor encode_png(const Operand& image, const PngOptions& options) {
  const Tensor pixels = as_integers(image);
  return call("EncodePng", {options.size ? resized(pixels, *options.size) : pixels},
              {{"compression", options.compression}});
}

Tensor encode_jpeg(const Operand& image, const JpegOptions& options) {
  return call("EncodeJpeg", {as_integers(image)},
              {{"quality", options.quality},
               {"progressive", options.progressive},
               {"chroma_downsampling", options.chroma_downsampling}});
}

void save_png(const std::string& path, const Operand& image, const PngOptions& options) {
  formats::replace_file(path, {encode_png(image, options).item<std::string>()});
}

}  // namespace rillet
