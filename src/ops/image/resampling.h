// Every way of resizing an image is a sparse linear map along each axis in turn.
// Positions are computed in `float`, as TensorFlow does, so that the same pixels are chosen.
#pragma once

#include <string_view>
#include <vector>

#include "ir/builder.h"

namespace rillet::ops {

/// One input position's share in one output position.
struct Tap {
  int64_t output;
  int64_t input;
  float weight;
};

struct Resampling {
  int64_t input_size;
  int64_t output_size;
  std::vector<Tap> taps;
  /// What all the weights are still to be divided by. Until then, sums of whole pixels are exact.
  float divisor = 1;

  /// The map that carries gradients back.
  Resampling transposed() const;
};

/// How the pixels of the input and the output line up along one axis.
struct PixelGrid {
  int64_t input_size;
  int64_t output_size;
  bool align_corners;
  bool half_pixel_centers;
};

Resampling nearest_resampling(const PixelGrid& grid);
Resampling linear_resampling(const PixelGrid& grid);
Resampling cubic_resampling(const PixelGrid& grid);
Resampling area_resampling(const PixelGrid& grid);

/// A named filter, such as "lanczos3". Throws for an unknown name.
struct Filter {
  static Filter named(std::string_view name);

  float radius;
  float (*weight)(float distance);
};
/// Input position p appears at `p * scale + shift`. With `antialias`, the filter widens to shrink.
Resampling filtered_resampling(int64_t input_size, int64_t output_size, Filter filter, float scale,
                               float shift, bool antialias);

/// Resamples the rows and the columns of images[batch, height, width, channels].
ir::Value resample(ir::Value images, const Resampling& rows, const Resampling& columns);

/// `resample` by `linear_resampling`, but as a + (b - a) t. Weights that add up to 1 only roughly
/// would turn a flat region of 255 into 254.99998.
ir::Value interpolate_linearly(ir::Value images, const PixelGrid& rows, const PixelGrid& columns);

}  // namespace rillet::ops
