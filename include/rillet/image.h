// Resizing, cropping and recolouring images, and choosing among detected boxes.
//
// An image is [height, width, channels], and a batch has one more axis in front.
// Floating colours lie in [0, 1], and integer ones reach their dtype's maximum.
#pragma once

#include <limits>

#include "rillet/operation.h"

namespace rillet {

/// Converts to `dtype`, scaling the range of colours to that of the new dtype.
/// Floating colours outside [0, 1] are clamped when they become integers.
RILLET_API Tensor convert_image(const Operand& images, DType dtype);

enum class ResizeMethod {
  nearest,
  bilinear,
  bicubic,
  area,
  lanczos3,
  lanczos5,
  gaussian,
  mitchell
};

struct ResizeOptions {
  ResizeMethod method = ResizeMethod::bilinear;
  /// Widens the filter when shrinking, so that every pixel counts. `nearest` and `area` ignore it.
  bool antialias = false;
};

/// Resizes an image or a batch to `size`, which is {height, width}, as `tf.image.resize` does.
/// The result is float32 with the input's range of values, but `nearest` keeps the dtype.
RILLET_API Tensor resize_image(const Operand& images, const Operand& size,
                               const ResizeOptions& options = {});

enum class Interpolation { nearest, bilinear };

struct CropOptions {
  Interpolation interpolation = Interpolation::bilinear;
  /// The colour outside the images.
  float fill_value = 0;
};

/// Cuts `boxes[i]` out of `images[image_indices[i]]` and resizes it to `size`, giving float32.
/// A box is (y1, x1, y2, x2), where 0 and 1 are the centres of the first and the last pixel.
RILLET_API Tensor crop_and_resize(const Operand& images, const Operand& boxes,
                                  const Operand& image_indices, const Operand& size,
                                  const CropOptions& options = {});

/// What lies outside an image.
enum class EdgeMode {
  constant,  ///< k k k | a b c | k k k
  nearest,   ///< a a a | a b c | c c c
  reflect,   ///< c b a | a b c | c b a
  wrap,      ///< a b c | a b c | a b c
};

struct WarpOptions {
  Interpolation interpolation = Interpolation::bilinear;
  EdgeMode edges = EdgeMode::constant;
  float fill_value = 0;
  /// {height, width}. By default that of the input.
  Tensor size = {};
};

/// Warps an image or a batch by one transform, or by one for each image. Under a transform
/// (a, b, c, d, e, f, g, h), the output at (x, y) is the input at
/// (a x + b y + c, d x + e y + f) / (g x + h y + 1).
RILLET_API Tensor projective_transform(const Operand& images, const Operand& transforms,
                                       const WarpOptions& options = {});

// Colour. The results have the input's dtype.

/// Between red, green and blue, and hue, saturation and value.
RILLET_API Tensor rgb_to_hsv(const Operand& images);
RILLET_API Tensor hsv_to_rgb(const Operand& images);
/// The luma, as one channel.
RILLET_API Tensor rgb_to_grayscale(const Operand& images);
RILLET_API Tensor grayscale_to_rgb(const Operand& images);
/// Adds `delta`, as a share of the whole range.
RILLET_API Tensor adjust_brightness(const Operand& images, const Operand& delta);
/// Scales each channel's distance from its mean over the image.
RILLET_API Tensor adjust_contrast(const Operand& images, const Operand& factor);
/// Turns the hue by `delta` full circles.
RILLET_API Tensor adjust_hue(const Operand& images, const Operand& delta);
RILLET_API Tensor adjust_saturation(const Operand& images, const Operand& factor);

// Detection. A box is (y1, x1, y2, x2) for any two opposite corners.

struct SuppressionOptions {
  /// A box is dropped if its intersection over union with a better one is greater than this.
  float iou_threshold = 0.5F;
  /// Only boxes with a greater score count.
  float score_threshold = -std::numeric_limits<float>::infinity();
  /// If positive, overlaps lower a box's score by exp(-iou^2 / (2 soft_sigma)) instead.
  float soft_sigma = 0;
};

struct SelectedBoxes {
  Tensor indices;
  Tensor scores;
};

/// Chooses up to `max_count` of boxes[count, 4] by scores[count], best first.
RILLET_API SelectedBoxes non_max_suppression(const Operand& boxes, const Operand& scores,
                                             const Operand& max_count,
                                             const SuppressionOptions& options = {});

struct DetectionOptions {
  int max_per_class = 100;
  int max_per_image = 100;
  float iou_threshold = 0.5F;
  float score_threshold = -std::numeric_limits<float>::infinity();
  /// Clamps the chosen boxes to [0, 1].
  bool clip_boxes = true;
};

/// Each is shaped [batch, max_per_image, ...], best first and padded with zeros.
struct Detections {
  Tensor boxes;
  Tensor scores;
  /// int32.
  Tensor classes;
  /// int32[batch]: how many of each image's entries are not padding.
  Tensor counts;
};

/// Non-max suppression for each class of each image. `scores` is [batch, count, classes], and
/// `boxes` is [batch, count, 1 or classes, 4].
RILLET_API Detections combined_non_max_suppression(const Operand& boxes, const Operand& scores,
                                                   const DetectionOptions& options = {});

}  // namespace rillet
