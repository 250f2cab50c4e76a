#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "core/limits.h"
#include "core/memory_budget.h"
#include "formats/images/images.h"

namespace rillet::formats {
namespace {

/// libwebp holds a picture that it is working on as this many bytes a pixel.
constexpr int kWebpPixelSize = 4;

void require_valid_webp(bool condition) {
  require(condition, "the WebP image is truncated or not valid");
}

WebPData webp_data(std::string_view contents) {
  return {reinterpret_cast<const uint8_t*>(contents.data()), contents.size()};
}

Array decode_still_webp(const WebPData& data, const WebPBitstreamFeatures& features) {
  const int channels = features.has_alpha != 0 ? 4 : 3;
  Array image = allocate_image(DType::uint8, {1, features.height, features.width, channels});
  const MemoryCharge workspace(image.size() / channels * kWebpPixelSize);
  const auto decode = channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  require_valid_webp(decode(data.bytes, data.size, image.mutable_data<uint8_t>().data(),
                            image.bytes(), features.width * channels) != nullptr);
  return image;
}

Array decode_animated_webp(const WebPData& data, const WebPBitstreamFeatures& features,
                           Frames wanted) {
  const Shape canvas = {features.height, features.width, kWebpPixelSize};
  check_image_size(canvas);
  // Two canvases, and the frame that is being decoded.
  const MemoryCharge workspace(3 * canvas.num_elements());
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  require_valid_webp(decoder != nullptr && WebPAnimDecoderGetInfo(decoder.get(), &info) != 0 &&
                     Shape{info.canvas_height, info.canvas_width} == canvas.slice(0, 2));

  const int64_t count = wanted == Frames::first ? 1 : info.frame_count;
  Array frames = allocate_image(DType::uint8, Shape{count}.concat(canvas));
  uint8_t* out = frames.mutable_data<uint8_t>().data();
  for (int64_t index = 0; index < count; ++index) {
    check_stop();
    uint8_t* pixels = nullptr;
    int timestamp = 0;
    require_valid_webp(WebPAnimDecoderGetNext(decoder.get(), &pixels, &timestamp) != 0);
    out = std::copy_n(pixels, canvas.num_elements(), out);
  }
  return frames;
}

}  // namespace

Array decode_webp(std::string_view contents, Frames wanted) {
  const WebPData data = webp_data(contents);
  WebPBitstreamFeatures features{};
  require_valid_webp(WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK);
  return features.has_animation != 0 ? decode_animated_webp(data, features, wanted)
                                     : decode_still_webp(data, features);
}

std::string webp_exif(std::string_view contents) {
  const WebPData data = webp_data(contents);
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data),
                                                                        WebPDemuxDelete);
  WebPChunkIterator found{};
  if (chunks == nullptr || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) return {};
  std::string exif(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return exif;
}

}  // namespace rillet::formats
