#include "rillet/image.h"

#include <array>
#include <cmath>
#include <functional>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

using Filter = std::function<Tensor(const Tensor&)>;

/// How many bits of an integer dtype hold a colour.
int color_bits(DType dtype) {
  return static_cast<int>(8 * size_of(dtype)) - (is_signed_integer(dtype) ? 1 : 0);
}

/// Applies a function of a batch to a batch or to a single image.
Tensor as_batch(const Operand& images, const Filter& filter) {
  if (images.rank() != 3) return filter(images.tensor());
  return squeeze(filter(expand_dims(images, 0)), {0});
}

/// Applies a function of floating colours to images of any dtype.
Tensor as_floating(const Operand& images, const Filter& filter) {
  if (is_floating(images.dtype())) return filter(images.tensor());
  return convert_image(filter(convert_image(images, DType::float32)), images.dtype());
}

Tensor adjust(const char* op, const Operand& images, const Operand& amount) {
  return as_floating(images,
                     [&](const Tensor& x) { return call(op, {x, cast(amount, DType::float32)}); });
}

Tensor size_of_images(const Tensor& batch) { return slice(shape_of(batch), {1}, {2}); }

Tensor resize_batch(const Tensor& batch, const Tensor& size, const ResizeOptions& options) {
  const auto on_centres = [&](const char* op) {
    return call(op, {batch, size}, {{"half_pixel_centers", true}});
  };
  const auto filtered = [&](const char* kernel) {
    const Tensor scale = cast(size, DType::float32) / cast(size_of_images(batch), DType::float32);
    return call("ScaleAndTranslate", {batch, size, scale, zeros({2})},
                {{"kernel_type", kernel}, {"antialias", options.antialias}});
  };
  switch (options.method) {
    case ResizeMethod::nearest:
      return on_centres("ResizeNearestNeighbor");
    case ResizeMethod::bilinear:
      return options.antialias ? filtered("triangle") : on_centres("ResizeBilinear");
    case ResizeMethod::bicubic:
      return options.antialias ? filtered("keyscubic") : on_centres("ResizeBicubic");
    case ResizeMethod::area:
      return call("ResizeArea", {batch, size});
    case ResizeMethod::lanczos3:
      return filtered("lanczos3");
    case ResizeMethod::lanczos5:
      return filtered("lanczos5");
    case ResizeMethod::gaussian:
      return filtered("gaussian");
    case ResizeMethod::mitchell:
      return filtered("mitchellcubic");
  }
  fail("there is no resize method {}", static_cast<int>(options.method));
}

}  // namespace

Tensor convert_image(const Operand& images, DType dtype) {
  const DType from = images.dtype();
  for (const DType either : {from, dtype}) {
    require(is_floating(either) || is_integer(either), "colours must be real numbers, got {}",
            either);
  }
  if (from == dtype || (is_floating(from) && is_floating(dtype))) return cast(images, dtype);
  if (is_floating(dtype)) {
    const DType wide = dtype == DType::float64 ? dtype : DType::float32;
    return cast(cast(images, wide) * (1 / (std::ldexp(1.0, color_bits(from)) - 1)), dtype);
  }
  if (is_floating(from)) {
    // Just short of the next power of two, so that 1 gives the maximum and does not overflow.
    const double steps = std::ldexp(1.0, color_bits(dtype));
    const double scale = std::min(steps - 0.5, std::nextafter(steps, 0));
    return cast(clip(cast(images, DType::float64), 0, 1) * scale, dtype);
  }
  const int shift = color_bits(dtype) - color_bits(from);
  return shift < 0 ? cast(right_shift(images, -shift), dtype)
                   : left_shift(cast(images, dtype), shift);
}

Tensor resize_image(const Operand& images, const Operand& size, const ResizeOptions& options) {
  return as_batch(images, [&](const Tensor& batch) {
    return resize_batch(batch, cast(size, DType::int32), options);
  });
}

Tensor crop_and_resize(const Operand& images, const Operand& boxes, const Operand& image_indices,
                       const Operand& size, const CropOptions& options) {
  return call("CropAndResize",
              {images, cast(boxes, DType::float32), cast(image_indices, DType::int32),
               cast(size, DType::int32)},
              {{"method", options.interpolation == Interpolation::nearest ? "nearest" : "bilinear"},
               {"extrapolation_value", options.fill_value}});
}

Tensor projective_transform(const Operand& images, const Operand& transforms,
                            const WarpOptions& options) {
  constexpr std::array kEdgeModes = {"CONSTANT", "NEAREST", "REFLECT", "WRAP"};
  const Tensor rows = transforms.rank() == 1 ? expand_dims(transforms, 0) : transforms.tensor();
  return as_batch(images, [&](const Tensor& batch) {
    const Tensor size =
        options.size.defined() ? cast(options.size, DType::int32) : size_of_images(batch);
    return call("ImageProjectiveTransformV3",
                {batch, cast(rows, DType::float32), size, options.fill_value},
                {{"interpolation",
                  options.interpolation == Interpolation::nearest ? "NEAREST" : "BILINEAR"},
                 {"fill_mode", kEdgeModes.at(static_cast<size_t>(options.edges))}});
  });
}

Tensor rgb_to_hsv(const Operand& images) {
  return as_floating(images, [](const Tensor& x) { return call("RGBToHSV", {x}); });
}

Tensor hsv_to_rgb(const Operand& images) {
  return as_floating(images, [](const Tensor& x) { return call("HSVToRGB", {x}); });
}

Tensor rgb_to_grayscale(const Operand& images) {
  require(images.shape().dim(-1) == 3 || images.shape().dim(-1) == kUnknownDim,
          "RGB images must have 3 channels, got {}", images.shape());
  return as_floating(images, [](const Tensor& x) {
    return sum(x * cast(Tensor::of({0.2989, 0.5870, 0.1140}), x.dtype()), -1, {.keep_dims = true});
  });
}

Tensor grayscale_to_rgb(const Operand& images) {
  require(images.shape().dim(-1) == 1 || images.shape().dim(-1) == kUnknownDim,
          "greyscale images must have 1 channel, got {}", images.shape());
  return concat(std::vector(3, images.tensor()), -1);
}

Tensor adjust_brightness(const Operand& images, const Operand& delta) {
  return as_floating(images, [&](const Tensor& x) { return x + cast(delta, x.dtype()); });
}

Tensor adjust_contrast(const Operand& images, const Operand& factor) {
  return adjust("AdjustContrastv2", images, factor);
}

Tensor adjust_hue(const Operand& images, const Operand& delta) {
  return adjust("AdjustHue", images, delta);
}

Tensor adjust_saturation(const Operand& images, const Operand& factor) {
  return adjust("AdjustSaturation", images, factor);
}

SelectedBoxes non_max_suppression(const Operand& boxes, const Operand& scores,
                                  const Operand& max_count, const SuppressionOptions& options) {
  const Operation selected = operation(
      "NonMaxSuppressionV5", {boxes, scores, cast(max_count, DType::int32), options.iou_threshold,
                              options.score_threshold, options.soft_sigma});
  return {selected.output(0), selected.output(1)};
}

Detections combined_non_max_suppression(const Operand& boxes, const Operand& scores,
                                        const DetectionOptions& options) {
  const Operation found = operation("CombinedNonMaxSuppression",
                                    {boxes, scores, options.max_per_class, options.max_per_image,
                                     options.iou_threshold, options.score_threshold},
                                    {{"clip_boxes", options.clip_boxes}});
  return {found.output(0), found.output(1), cast(found.output(2), DType::int32), found.output(3)};
}

}  // namespace rillet
