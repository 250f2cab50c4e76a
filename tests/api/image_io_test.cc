#include "rillet/image_io.h"

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "graph/handles.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

Tensor pixels(const Shape& shape, DType dtype = DType::uint8) {
  return cast(counting(shape), dtype);
}

/// Two frames of 2x1 pixels: red and blue, and then blue over the first pixel.
std::string animation() {
  return "GIF89a\2\0\1\0\x80\0\0\xff\0\0\0\0\xff"
         ",\0\0\0\0\2\0\1\0\0\2\2\x44\x0a\0"
         ",\0\0\0\0\1\0\1\0\0\2\2\x4c\x01\0;"s;
}

TEST(ImageIo, RoundTripsPng) {
  for (const int64_t channels : {1, 2, 3, 4}) {
    for (const DType dtype : {DType::uint8, DType::uint16}) {
      const Tensor image = pixels({9, 11, channels}, dtype);
      EXPECT_TRUE(
          identical(to_array(decode_image(encode_png(image), {.dtype = dtype})), to_array(image)));
    }
  }
}

TEST(ImageIo, ConvertsChannelsAndDtypes) {
  const Tensor grey = encode_png(Tensor::of({0.2F}, {1, 1, 1}));
  EXPECT_THAT(decode_image(grey, {.channels = 4}).to_vector<uint8_t>(),
              ElementsAre(51, 51, 51, 255));
  EXPECT_EQ(decode_image(grey, {.dtype = DType::uint16}).item<uint16_t>(), 51 * 257);
  EXPECT_FLOAT_EQ(decode_image(grey, {.dtype = DType::float32}).item<float>(), 0.2F);
  EXPECT_FAILS(decode_image(grey, {.channels = 2}), "channels must be 0, 1, 3 or 4");
}

TEST(ImageIo, CompressesResizesAndSaves) {
  const Tensor image = pixels({40, 40, 3});
  const auto size_at = [&](int level) {
    return encode_png(image, {.compression = level}).item<std::string>().size();
  };
  EXPECT_LT(size_at(9), size_at(0) / 4);
  EXPECT_FAILS(size_at(10), "compression must be in [-1, 9]");

  const TemporaryFolder folder;
  save_png(folder.path("a.png"), Tensor::of<uint8_t>({0, 100}, {1, 2, 1}), {.size = {{1, 4}}});
  EXPECT_THAT(decode_image(read_file(folder.path("a.png"))).to_vector<uint8_t>(),
              ElementsAre(0, 25, 75, 100));
  EXPECT_FAILS(read_file(folder.path("b.png")), "cannot open");
}

TEST(ImageIo, KeepsAJpegCloseAndCropsIt) {
  const Tensor ramp = broadcast_to(pixels({32, 1, 1}) * 4, {32, 24, 3});
  for (const bool progressive : {false, true}) {
    const Tensor file = encode_jpeg(ramp, {.progressive = progressive});
    const Tensor decoded = decode_image(file);
    EXPECT_LE(max(abs(cast(decoded, DType::int32) - cast(ramp, DType::int32))).item<int32_t>(), 2);
    EXPECT_EQ(call("DecodeJpeg", {file}, {{"ratio", 4}, {"channels", 1}}).shape(),
              (Shape{8, 6, 1}));
    EXPECT_TRUE(identical(to_array(call("DecodeAndCropJpeg", {file, {3, 2, 5, 4}})),
                          to_array(slice(decoded, {3, 2, 0}, {5, 4, 3}))));
    EXPECT_FAILS(call("DecodeAndCropJpeg", {file, {30, 0, 5, 4}}), "not within the image");
  }
}

TEST(ImageIo, DrawsGifFramesOverEachOther) {
  EXPECT_THAT(decode_gif(animation()).to_vector<uint8_t>(),
              ElementsAre(255, 0, 0, 0, 0, 255, 0, 0, 255, 0, 0, 255));
  EXPECT_EQ(decode_image(animation()).shape(), (Shape{1, 2, 3}));
  EXPECT_FAILS(call("DecodePng", {animation()}), "has 2 frames");
}

TEST(ImageIo, ReadsBmpRowsFromTheBottom) {
  const std::string file =
      "BM\0\0\0\0\0\0\0\0\x1e\0\0\0\0\0\0\0\1\0\0\0\2\0\0\0\1\0\x18\0\6\5\4\0\3\2\1\0"s;
  EXPECT_TENSOR(decode_image(file), "uint8[2,1,3] [1 2 3 4 5 6]");
  EXPECT_FAILS(decode_image(file.substr(0, 33)), "truncated");
}

TEST(ImageIo, RefusesTruncatedFiles) {
  const Tensor image = pixels({16, 16, 3});
  for (const std::string& file : {encode_png(image).item<std::string>(),
                                  encode_jpeg(image).item<std::string>(), animation()}) {
    for (size_t size = 0; size + 20 < file.size(); size += 5) {
      EXPECT_THROW(decode_image(file.substr(0, size)), Error) << file.substr(0, 4) << size;
    }
  }
}

}  // namespace
}  // namespace rillet::testing
