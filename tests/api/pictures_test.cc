// Pictures as people save them.
#include "api/tensor_checks.h"
#include "formats/input_files.h"
#include "rillet/dataset.h"
#include "rillet/image_io.h"
#include "rillet/math.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;
using namespace std::string_view_literals;
using ::testing::ElementsAre;
using Levels = std::vector<uint8_t>;

/// The bytes that URL-safe base64 spells.
std::string from_base64(const std::string& text) {
  return call("DecodeBase64", {text}).item<std::string>();
}

Levels shown(std::string_view file, int channels = 0) {
  return load_image_from_memory(file, channels).to_vector<uint8_t>();
}

/// Red, green and blue.
constexpr std::string_view kBmpPalette = "\0\0\xff\0\0\xff\0\0\xff\0\0\0"sv;

TEST(Pictures, BmpPalettesAreLookedUp) {
  const Levels green_blue_red = {0, 255, 0, 0, 0, 255, 255, 0, 0};
  const std::string bytes = bmp_file({.width = 3, .bits = 8, .table = kBmpPalette}, "\1\2\0\0"sv);
  EXPECT_EQ(shown(bytes), green_blue_red);
  EXPECT_EQ(decode_image(bytes).to_vector<uint8_t>(), green_blue_red);
  EXPECT_THAT(shown(bytes, 1), ElementsAre(149, 29, 76));
  EXPECT_EQ(shown(bmp_file({.width = 3, .bits = 4, .table = kBmpPalette}, "\x12\0\0\0"sv)),
            green_blue_red);
  EXPECT_THAT(shown(bmp_file({.width = 3, .bits = 1, .table = "\xff\xff\xff\0\0\0\0\0"sv}, "\x40")),
              ElementsAre(255, 0, 255));
  EXPECT_FAILS(shown(bmp_file({.bits = 8, .table = kBmpPalette}, "\3")), "colour 3 of 3");
}

TEST(Pictures, TheOpsKeepWhatTensorFlowMakesOfABmp) {
  const std::string palette = bmp_file({.width = 3, .bits = 8, .table = kBmpPalette}, "\1\2\0\0"sv);
  EXPECT_TENSOR(call("DecodeBmp", {palette}), "uint8[1,3,1] [1 2 0]");
  EXPECT_TENSOR(call("DecodeImage", {palette}), "uint8[1,3,1] [1 2 0]");
  EXPECT_TENSOR(call("DecodeBmp", {bmp_file({.bits = 32}, "\3\2\1\0"sv)}),
                "uint8[1,1,4] [1 2 3 0]");
}

TEST(Pictures, BmpRunsAreExpanded) {
  const std::string_view greys = "\0\0\0\0\1\1\1\0\2\2\2\0"sv;
  const auto expanded = [&](uint16_t bits, std::string_view runs) {
    return shown(bmp_file(
        {.width = 4, .height = 2, .bits = bits, .compression = bits == 8 ? 1U : 2U, .table = greys},
        runs));
  };
  EXPECT_THAT(expanded(8, "\4\1\0\0\0\3\2\1\2\0\1\1\0\1"sv), ElementsAre(2, 1, 2, 1, 1, 1, 1, 1));
  EXPECT_THAT(expanded(4, "\3\x12\0\0\0\3\x21\x20\0\1"sv), ElementsAre(2, 1, 2, 0, 1, 2, 1, 0));
  EXPECT_THAT(expanded(8, "\0\2\2\1\x09\2"sv), ElementsAre(0, 0, 2, 2, 0, 0, 0, 0));
  EXPECT_FAILS(expanded(8, "\4\1"), "truncated");
}

TEST(Pictures, BmpMasksAndOldHeadersAreFollowed) {
  EXPECT_THAT(shown(bmp_file({.bits = 16}, "\x10\x7c")), ElementsAre(255, 0, 132));
  EXPECT_THAT(
      shown(bmp_file({.bits = 16, .compression = 3, .table = "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0"sv},
                     "\xe0\7")),
      ElementsAre(0, 255, 0));
  const std::string_view alpha_first = "\0\0\0\xff\0\0\xff\0\0\xff\0\0\xff\0\0\0"sv;
  EXPECT_THAT(shown(bmp_file({.bits = 32, .compression = 6, .table = alpha_first}, "\4\3\2\1")),
              ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(shown(bmp_file({.bits = 32}, "\3\2\1\0"sv)), ElementsAre(1, 2, 3, 255));
  EXPECT_THAT(shown("BM\0\0\0\0\0\0\0\0\x1a\0\0\0\x0c\0\0\0\1\0\1\0\1\0\x18\0\3\2\1\0"sv),
              ElementsAre(1, 2, 3));
  EXPECT_FAILS(shown(bmp_file({.compression = 4}, "abc")), "compression 4");
}

/// A screen of 2x1 pixels, whose colours are red and blue.
const std::string kGifScreen = "GIF89a\2\0\1\0\x80\0\0\xff\0\0\0\0\xff"s;
const std::string kRedAndBlueFrame = ",\0\0\0\0\2\0\1\0\0\2\2\x44\x0a\0"s;
const std::string kBlueAtRightFrame = ",\1\0\0\0\1\0\1\0\0\2\2\x4c\x01\0"s;

TEST(Pictures, AGifNeedsNoTrailer) {
  const std::string file = kGifScreen + kRedAndBlueFrame;
  for (const std::string& ending : {file, file + '\0', file.substr(0, file.size() - 1)}) {
    EXPECT_THAT(shown(ending), ElementsAre(255, 0, 0, 0, 0, 255));
    EXPECT_EQ(call("DecodeGif", {ending}).shape(), (Shape{1, 1, 2, 3}));
  }
  EXPECT_THAT(shown(file, 1), ElementsAre(76, 29));
  EXPECT_FAILS(shown(file.substr(0, file.size() - 2)), "truncated");

  const std::string broken_off = file + kBlueAtRightFrame.substr(0, 12);
  EXPECT_FAILS(decode_gif(broken_off), "truncated");
  EXPECT_EQ(call("DecodeGif", {broken_off}).shape()[0], 1);  // As in TensorFlow.
}

TEST(Pictures, GifFramesKeepTheirPlaceAndAreDisposedOf) {
  EXPECT_THAT(shown(kGifScreen + kBlueAtRightFrame, 4), ElementsAre(0, 0, 0, 0, 0, 0, 255, 255));
  for (const std::string& clearing : {"!\xf9\4\x08\0\0\0\0"s, "!\xf9\4\x0c\0\0\0\0"s}) {
    const std::string file = kGifScreen + clearing + kRedAndBlueFrame + kBlueAtRightFrame + ";";
    EXPECT_THAT(decode_gif(file).to_vector<uint8_t>(),
                ElementsAre(255, 0, 0, 0, 0, 255, 0, 0, 0, 0, 0, 255));
    EXPECT_THAT(call("DecodeGif", {file}).to_vector<uint8_t>(),
                ElementsAre(255, 0, 0, 0, 0, 255, 255, 0, 0, 0, 0, 255));
  }
}

TEST(Pictures, WebpIsRead) {
  const std::string red_blue = from_base64("UklGRh4AAABXRUJQVlA4TBEAAAAvAQAAAA8Q87__8x8OMqL_AQA=");
  EXPECT_THAT(shown(red_blue), ElementsAre(255, 0, 0, 0, 0, 255));
  EXPECT_THAT(shown(red_blue, 1), ElementsAre(76, 29));
  EXPECT_EQ(call("DecodeWebP", {red_blue}).shape(), (Shape{1, 1, 2, 3}));
  EXPECT_EQ(call("DecodeImage", {red_blue}).shape(), (Shape{1, 1, 2, 3}));
  EXPECT_EQ(decode_image(red_blue).shape(), (Shape{1, 2, 3}));
  EXPECT_FAILS(shown(red_blue.substr(0, 30)), "truncated");

  const std::string faint = from_base64("UklGRh4AAABXRUJQVlA4TBIAAAAvAQAAEA8Q87__D_wPBxnR_wA=");
  EXPECT_THAT(shown(faint), ElementsAre(255, 0, 0, 128, 0, 0, 255, 255));
  EXPECT_EQ(shown(faint, 3), shown(red_blue));

  const std::string swapping = from_base64(
      "UklGRogAAABXRUJQVlA4WAoAAAACAAAAAQAAAAAAQU5JTQYAAAAAAAAAAABBTk1GKgAAAAAAAAAAAAEAAAAAAAAAAAJW"
      "UDhMEQAAAC8BAAAADxDzv__zHw4yov8BAEFOTUYqAAAAAAAAAAAAAQAAAAAAAAAAAFZQOEwSAAAALwEAAAAPEPO___"
      "MfDioQ0f8A");
  EXPECT_EQ(shown(swapping, 3), shown(red_blue));
  EXPECT_THAT(call("DecodeWebP", {swapping}).to_vector<uint8_t>(),
              ElementsAre(255, 0, 0, 255, 0, 0, 255, 255, 0, 0, 255, 255, 255, 0, 0, 255));
}

TEST(Pictures, AJpegOfInksGivesAnyChannels) {
  const std::string red = from_base64(
      "_9j_7gAOQWRvYmUAZAAAAAAA_"
      "9sAQwABAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB_"
      "8AAFAgAAQABBEMRAE0RAFkRAEsRAP_EABUAAQEAAAAAAAAAAAAAAAAAAAoL_8QAFBABAAAAAAAAAAAAAAAAAAAAAP_"
      "aAA4EQwBNAFkASwAAPwB_Cf8Ap_5_D__Z");
  EXPECT_THAT(shown(red, 4), ElementsAre(255, 0, 0, 255));
  EXPECT_THAT(shown(red, 1), ElementsAre(76));
  EXPECT_EQ(call("DecodeJpeg", {red}, {{"channels", 1}}).item<uint8_t>(), 76);
}

TEST(Pictures, OnlyTheEndMarkerMayBeMissing) {
  const Tensor image = cast(counting({16, 16, 3}) * 37, DType::uint8);
  const auto jpeg = encode_jpeg(image).item<std::string>();
  EXPECT_EQ(shown(jpeg.substr(0, jpeg.size() - 2)), shown(jpeg));
  EXPECT_FAILS(shown(jpeg.substr(0, jpeg.size() - 4)), "truncated");
  const auto png = encode_png(image).item<std::string>();
  EXPECT_EQ(shown(png.substr(0, png.size() - 12)), shown(png));
  EXPECT_FAILS(shown(png.substr(0, png.size() - 13)), "truncated");
}

TEST(Pictures, APngKeepsItsBitsAndIsOpaque) {
  const auto deep = encode_png(Tensor::of<uint16_t>({509}, {1, 1, 1})).item<std::string>();
  EXPECT_TENSOR(load_image_from_memory(deep, 3), "uint16[1,1,3] [509 509 509]");
  const std::string one_bit = from_base64(
      "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABAQAAAAA3bvkkAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg="
      "=");
  EXPECT_THAT(shown(one_bit, 4), ElementsAre(255, 255, 255, 255));
}

TEST(Pictures, PhotosAreTurnedUpright) {
  // Flat blocks survive compression.
  const Tensor levels = cast(counting({2, 1, 3, 1}) * 40, DType::uint8);
  const auto jpeg =
      encode_jpeg(reshape(broadcast_to(levels, {2, 8, 3, 8}), {16, 24, 1}), {.quality = 100})
          .item<std::string>();
  const std::vector<std::vector<int>> blocks = {
      {0, 1, 2, 3, 4, 5}, {2, 1, 0, 5, 4, 3}, {5, 4, 3, 2, 1, 0}, {3, 4, 5, 0, 1, 2},
      {0, 3, 1, 4, 2, 5}, {3, 0, 4, 1, 5, 2}, {5, 2, 4, 1, 3, 0}, {2, 5, 1, 4, 0, 3}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const std::string exif =
        "\xff\xe1\0\x1e"
        "Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0"s +
        orientation + "\0\0\0"s;
    const std::string file = std::string(jpeg).insert(2, exif);
    const Tensor image = load_image_from_memory(file);
    ASSERT_EQ(image.shape()[0], orientation < 5 ? 16 : 24);
    const Tensor corners =
        slice(reshape(image, {image.shape()[0] / 8, 8, -1, 8}), {0, 0, 0, 0}, {-1, 1, -1, 1});
    EXPECT_EQ(cast(round(cast(corners, DType::float32) / 40), DType::int32).to_vector<int32_t>(),
              blocks[orientation - 1]);
    EXPECT_EQ(decode_image(file).shape()[0], 16);
  }
  for (const char* turned :
       {"UklGRlIAAABXRUJQVlA4WAoAAAAIAAAAAQAAAAAAVlA4TBEAAAAvAQAAAA8Q87__8x8OMqL_"
        "AQBFWElGGgAAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA",
        "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAAGmVYSWZNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAN"
        "ZnS2kAAAAPSURBVHicY_jPwMDA8B8ABwAB_34IsdAAAAAASUVORK5CYII="})
    EXPECT_EQ(load_image_from_memory(from_base64(turned)).shape(), (Shape{2, 1, 3}));
}

TEST(Pictures, AFolderLeavesNoneOut) {
  const TemporaryFolder folder;
  folder.write("cat/a.BMP", bmp_file({.bits = 8, .table = "\xff\xff\xff\0"sv}, "\0"sv));
  folder.write("cat/scans/b.png",
               encode_png(Tensor::of<uint16_t>({509}, {1, 1, 1})).item<std::string>());
  const auto images = [&](DType dtype) {
    const Dataset all =
        Dataset::from_image_folder(folder.path(""), {.channels = 1, .dtype = dtype});
    return DatasetReader(all.batch(9)).next()->at("image");
  };
  EXPECT_THAT(images(DType::uint16).to_vector<uint16_t>(), ElementsAre(65'535, 509));
  EXPECT_THAT(images(DType::uint8).to_vector<uint8_t>(), ElementsAre(255, 1));
  folder.write("cat/c.heic", "");
  EXPECT_FAILS(images(DType::uint8), "c.heic cannot be read");
}

}  // namespace
}  // namespace rillet::testing
