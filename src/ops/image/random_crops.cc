// Chooses a crop of random size and proportions that covers enough of an object.
#include <optional>

#include "core/limits.h"
#include "ops/random/random_draws.h"
#include "ops/random/random_sources.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

/// In pixels.
struct PixelBox {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;

  float area() const {
    return static_cast<float>(static_cast<double>(height) * static_cast<double>(width));
  }
  bool is_empty() const { return height <= 0 || width <= 0; }
  PixelBox intersection(const PixelBox& other) const {
    PixelBox box = {std::max(top, other.top), std::max(left, other.left)};
    box.height = std::min(top + height, other.top + other.height) - box.top;
    box.width = std::min(left + width, other.left + other.width) - box.left;
    return box.is_empty() ? PixelBox() : box;
  }
};

struct CropLimits {
  explicit CropLimits(const OpContext& op)
      : aspect(op.attr("aspect_ratio_range").as_floats()),
        area(op.attr("area_range").as_floats()),
        attempts(op.attr("max_attempts").as_int()),
        allows_no_boxes(op.attr("use_image_if_no_bounding_boxes").as_bool()) {
    const auto is_sane = [](float ratio) { return ratio >= 1e-6F && ratio <= 1e6F; };
    require(aspect.size() == 2 && is_sane(aspect[0]) && is_sane(aspect[1]),
            "aspect_ratio_range must be two numbers in [1e-6, 1e6], got {}",
            to_string(op.attr("aspect_ratio_range")));
    require(area.size() == 2 && area[0] > 0 && area[1] > 0 && area[0] <= 1 && area[1] <= 1,
            "area_range must be two numbers in (0, 1], got {}", to_string(op.attr("area_range")));
    require(attempts > 0, "max_attempts must be positive, got {}", attempts);
  }

  std::vector<float> aspect;
  std::vector<float> area;
  int64_t attempts;
  bool allows_no_boxes;
};

float times(int64_t pixels, float factor) { return static_cast<float>(pixels) * factor; }

/// Gives nothing if no whole numbers of pixels meet the limits at the proportions that it drew.
std::optional<PixelBox> attempt_crop(const PixelBox& image, const CropLimits& limits,
                                     RandomDraws& draws) {
  const float aspect =
      draws.uniform<float>() * (limits.aspect[1] - limits.aspect[0]) + limits.aspect[0];
  const float least = times(image.height, times(image.width, limits.area[0]));
  const float most = times(image.height, times(image.width, limits.area[1]));
  if (least > most) return std::nullopt;
  const auto of_height = [aspect](int64_t height) {
    return PixelBox{.height = height, .width = std::lrint(times(height, aspect))};
  };

  int64_t tallest = std::lrint(std::sqrt(most / aspect));
  if (of_height(tallest).width > image.width) {
    tallest = static_cast<int64_t>((static_cast<double>(image.width) + 0.5) / aspect);
    if (of_height(tallest).width > image.width) --tallest;
  }
  tallest = std::min(tallest, image.height);
  int64_t height = std::min<int64_t>(std::lrint(std::sqrt(least / aspect)), tallest);
  if (height < tallest) height += draws.below<uint32_t>(tallest - height + 1);
  if (of_height(height).area() < least) ++height;
  if (of_height(height).area() > most) --height;

  PixelBox crop = of_height(height);
  if (crop.is_empty() || crop.area() < least || crop.area() > most || crop.width > image.width ||
      crop.height > image.height) {
    return std::nullopt;
  }
  if (crop.height < image.height) crop.top = draws.below<uint32_t>(image.height - crop.height);
  if (crop.width < image.width) crop.left = draws.below<uint32_t>(image.width - crop.width);
  return crop;
}

std::vector<PixelBox> objects_in(const PixelBox& image, std::span<const float> corners,
                                 const CropLimits& limits) {
  require(!corners.empty() || limits.allows_no_boxes,
          "there are no bounding boxes: give one, or set use_image_if_no_bounding_boxes");
  if (corners.empty()) return {image};
  std::vector<PixelBox> objects;
  for (size_t first = 0; first < corners.size(); first += 4) {
    const auto pixel = [&](size_t i) {
      const float share = corners[first + i];
      require(share >= 0 && share <= 1, "box coordinates must be in [0, 1], got {}", share);
      return static_cast<int64_t>(times(i % 2 == 0 ? image.height : image.width, share));
    };
    objects.push_back({pixel(0), pixel(1), pixel(2) - pixel(0), pixel(3) - pixel(1)});
  }
  return objects;
}

/// The whole image if every attempt fails.
PixelBox choose_crop(const PixelBox& image, const std::vector<PixelBox>& objects, float coverage,
                     const CropLimits& limits, RandomDraws draws) {
  require(coverage >= 0, "min_object_covered cannot be negative, got {}", coverage);
  for (int64_t attempt = 0; attempt < limits.attempts; ++attempt) {
    check_stop();
    const std::optional<PixelBox> crop = attempt_crop(image, limits, draws);
    for (const PixelBox& object : objects) {
      if (crop && !object.is_empty() &&
          crop->intersection(object).area() / object.area() >= coverage) {
        return *crop;
      }
    }
  }
  return image;
}

void set_results(const PixelBox& crop, const PixelBox& image, std::span<Array> results) {
  set_ints(results[0], {crop.top, crop.left, 0});
  set_ints(results[1], {crop.height, crop.width, -1});
  const Ints corners = {crop.top, crop.left, crop.top + crop.height, crop.left + crop.width};
  for (size_t i = 0; i < corners.size(); ++i) {
    results[2].mutable_data<float>()[i] =
        static_cast<float>(corners[i]) /
        static_cast<float>(i % 2 == 0 ? image.height : image.width);
  }
}

void crop_shapes(Inference& op) {
  require(op.shape(0).is_compatible_with({3}),
          "image_size must hold a height, a width and a depth, got {}", op.type(0));
  const Shape boxes = op.with_rank(1, 3);
  require(compatible(boxes[2], 4) || boxes.num_elements() == 0,
          "bounding_boxes must have the shape [batch, boxes, 4], got {}", op.type(1));
  if (op.num_inputs() > 2) op.with_rank(2, 0);
  if (op.num_inputs() > 3) check_seed(op, 3);
  op.set_shape(0, {3});
  op.set_shape(1, {3});
  op.set_shape(2, {1, 1, 4});
}

void lower_crop(Lowering& op) {
  const CropLimits limits(op);
  const float fixed_coverage = op.num_inputs() > 2 ? 0 : op.attr("min_object_covered").as_float();
  const RandomStream stream =
      op.num_inputs() > 3 ? seeded_stream(op.input(3)) : own_stream(op, limits.attempts);
  draw_on_host(op, stream, [=](std::span<const Array> operands, std::span<Array> results) {
    const std::span<const Array> inputs = operands.subspan(2);
    const Ints size = inputs[0].to_ints();
    const PixelBox image = {.height = size[0], .width = size[1]};
    require(!image.is_empty() && std::max(size[0], size[1]) <= INT32_MAX,
            "the image's height and width must be positive and fit int32, got {}", to_string(size));
    const float coverage = inputs.size() > 2 ? inputs[2].item<float>() : fixed_coverage;
    const std::vector<PixelBox> objects = objects_in(image, inputs[1].data<float>(), limits);
    set_results(choose_crop(image, objects, coverage, limits, RandomDraws(operands)), image,
                results);
  });
}

void register_crops(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* more_inputs, Attrs attrs, bool stateful) {
    attrs.set("aspect_ratio_range", std::vector{0.75F, 1.33F});
    attrs.set("area_range", std::vector{0.05F, 1.0F});
    attrs.set("max_attempts", 100).set("use_image_if_no_bounding_boxes", false);
    ops.add({.name = name,
             .doc = "A random crop that covers a given share of one of the boxes.",
             .signature = fmt::format("image_size: T, bounding_boxes: float32{} -> begin: T, "
                                      "size: T, bboxes: float32 where T: int",
                                      more_inputs),
             .attrs = attrs,
             .shape = crop_shapes,
             .lower = lower_crop,
             .gradient = no_gradient,
             .stateful = stateful});
  };
  const Attrs seeds = {{"seed", 0}, {"seed2", 0}};
  add("SampleDistortedBoundingBox", "", Attrs(seeds).set("min_object_covered", 0.1), true);
  add("SampleDistortedBoundingBoxV2", ", min_object_covered: float32", seeds, true);
  add("StatelessSampleDistortedBoundingBox", ", min_object_covered: float32, seed: Tseed", {},
      false);
}

}  // namespace

extern const OpFamily kRandomCropsFamily = {"Random numbers", register_crops};

}  // namespace rillet::ops
