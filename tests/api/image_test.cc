#include "rillet/image.h"

#include "api/numeric_checks.h"

namespace rillet::testing {
namespace {

TEST(Image, ConvertsBetweenRangesOfColours) {
  const Tensor bytes = Tensor::of<uint8_t>({0, 51, 255});
  EXPECT_NUMBERS(convert_image(bytes, DType::float32), {0, 0.2, 1});
  EXPECT_NUMBERS(convert_image(Tensor::of({-1.0, 0.2, 1.0, 2.0}), DType::uint8), {0, 51, 255, 255});
  EXPECT_NUMBERS(convert_image(bytes, DType::int16), {0, 6528, 32640});
  EXPECT_NUMBERS(convert_image(Tensor::of<uint16_t>({65535}), DType::uint8), {255});
  EXPECT_GT(convert_image(1.0, DType::int64).item<int64_t>(), INT64_MAX - 2048);
}

TEST(Image, ResizesAsTensorFlowDoes) {
  const Tensor row = Tensor::of<uint8_t>({0, 10, 30, 70}, {1, 4, 1});
  const auto resized = [&](ResizeMethod method) {
    return resize_image(row, {1, 3}, {.method = method});
  };
  EXPECT_TENSOR(resized(ResizeMethod::nearest), "uint8[1,3,1] [ 0 30 70]");
  EXPECT_NUMBERS(resized(ResizeMethod::bilinear), {1.66667, 20, 63.33334}, 1e-4);
  EXPECT_NUMBERS(resized(ResizeMethod::bicubic), {0.92103, 18.125, 65.65715}, 1e-4);
  EXPECT_NUMBERS(resized(ResizeMethod::area), {2.5, 20, 60}, 1e-4);
  EXPECT_NUMBERS(resized(ResizeMethod::lanczos3), {0.58590, 15.71429, 65.93269}, 1e-4);
  EXPECT_NUMBERS(resized(ResizeMethod::lanczos5), {1.74823, 13.84664, 65.14866}, 1e-4);
  EXPECT_NUMBERS(resized(ResizeMethod::gaussian), {2.08609, 20, 61.65566}, 1e-4);
  EXPECT_NUMBERS(resized(ResizeMethod::mitchell), {1.51802, 18.95834, 63.48327}, 1e-4);
  EXPECT_NUMBERS(resize_image(row, {1, 2}, {.antialias = true}), {8.57143, 44.28572}, 1e-4);
  EXPECT_NUMBERS(resize_image(counting({1, 40, 1}), {1, 2}, {.method = ResizeMethod::area}),
                 {9.5, 29.5});
  EXPECT_FAILS(resize_image(row, {0, 3}), "size must be positive");
}

TEST(Image, CropsAndFillsWhatIsOutside) {
  const Tensor images = counting({2, 2, 2, 1});
  const Tensor box = Tensor::of<float>({0, 0, 0.5, 2}, {1, 4});
  EXPECT_NUMBERS(crop_and_resize(images, box, {1}, {2, 3}, {.fill_value = -1}),
                 {4, 5, -1, 5, 6, -1});
  EXPECT_NUMBERS(
      crop_and_resize(images, box, {0}, {2, 3}, {.interpolation = Interpolation::nearest}),
      {0, 1, 0, 2, 3, 0});
  EXPECT_FAILS(crop_and_resize(images, box, {2}, {2, 2}), "box_ind");
  EXPECT_FAILS(crop_and_resize(images, box / 0, {0}, {2, 2}), "finite");
}

TEST(Image, WarpsWithEachKindOfEdge) {
  const Tensor row = Tensor::of<float>({1, 2, 3}, {1, 3, 1});
  const auto shifted = [&](float by, const WarpOptions& options) {
    return projective_transform(row, Tensor::of<float>({1, 0, by, 0, 1, 0, 0, 0}), options);
  };
  EXPECT_NUMBERS(shifted(0.5, {.fill_value = 9}), {1.5, 2.5, 6});
  EXPECT_NUMBERS(shifted(-2, {.edges = EdgeMode::nearest}), {1, 1, 1});
  EXPECT_NUMBERS(shifted(-2, {.edges = EdgeMode::reflect}), {2, 1, 1});
  EXPECT_NUMBERS(shifted(1, {.edges = EdgeMode::wrap}), {2, 3, 1});
  EXPECT_NUMBERS(
      shifted(0.5, {.interpolation = Interpolation::nearest, .size = Tensor::of({1, 2})}), {2, 3});
}

TEST(Image, ChangesColours) {
  const Tensor orange = Tensor::of({1.0, 0.5, 0.0}, {1, 1, 3});
  EXPECT_NUMBERS(rgb_to_hsv(orange), {1.0 / 12, 1, 1});
  EXPECT_NUMBERS(hsv_to_rgb(rgb_to_hsv(orange)), {1, 0.5, 0});
  EXPECT_NUMBERS(grayscale_to_rgb(rgb_to_grayscale(orange)), {0.5924, 0.5924, 0.5924});
  EXPECT_NUMBERS(adjust_hue(orange, -0.5), {0, 0.5, 1});
  EXPECT_NUMBERS(adjust_saturation(orange, 0.5), {1, 0.75, 0.5});
  EXPECT_NUMBERS(adjust_brightness(Tensor::of<uint8_t>({0, 250}), 0.2), {51, 255});
  EXPECT_NUMBERS(adjust_contrast(Tensor::of({0.4, 0.6}, {1, 2, 1}), 2), {0.3, 0.7});
  EXPECT_FAILS(rgb_to_hsv(zeros({2, 2})), "3 channels");
}

/// The first two overlap with an intersection over union of 0.8.
Tensor three_boxes() { return Tensor::of<float>({0, 0, 1, 1, 1, 0.8F, 0, 0, 2, 2, 3, 3}, {3, 4}); }

TEST(Image, SuppressesOverlappingBoxes) {
  const Tensor scores = Tensor::of({0.8F, 0.9F, 0.5F});
  EXPECT_NUMBERS(non_max_suppression(three_boxes(), scores, 5).indices, {1, 2});
  EXPECT_NUMBERS(non_max_suppression(three_boxes(), scores, 2, {.iou_threshold = 0.9F}).indices,
                 {1, 0});
  EXPECT_NUMBERS(non_max_suppression(three_boxes(), scores, 5, {.score_threshold = 0.5F}).indices,
                 {1});
  EXPECT_NUMBERS(non_max_suppression(three_boxes(), scores, 5, {.soft_sigma = 0.32F}).scores,
                 {0.9, 0.5, 0.294304});
  EXPECT_FAILS(non_max_suppression(three_boxes(), scores, 5, {.iou_threshold = 2}),
               "iou_threshold");
}

TEST(Image, SuppressesEachClassOnItsOwn) {
  const Tensor scores = Tensor::of({0.8F, 0.7F, 0.9F, 0.0F, 0.5F, 0.0F}, {1, 3, 2});
  const Detections found = combined_non_max_suppression(
      reshape(three_boxes(), {1, 3, 1, 4}), scores, {.max_per_image = 4, .score_threshold = 0.1F});
  EXPECT_NUMBERS(found.counts, {3});
  EXPECT_NUMBERS(found.scores, {0.9, 0.7, 0.5, 0});
  EXPECT_NUMBERS(found.classes, {0, 1, 0, 0});
  EXPECT_NUMBERS(found.boxes, {1, 0.8, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0});
}

}  // namespace
}  // namespace rillet::testing
