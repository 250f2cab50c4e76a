// The transforms of Winograd's F(4x4, 3x3) at the points 0, ±1/√2, ±√2 and infinity, in float32.
#pragma once

#include <array>
#include <cstdint>

#include "cpu/vector/finish.h"

namespace rillet::cpu {

/// A square of 4 by 4 outputs is computed from 6 by 6 inputs, with 36 products.
inline constexpr int64_t kWinogradOutputs = 4;
inline constexpr int64_t kWinogradInputs = 6;
inline constexpr int64_t kWinogradPoints = kWinogradInputs * kWinogradInputs;

/// A square of pixels, which may reach outside its image. Strides are in elements.
struct Patch {
  /// The element at which the top left pixel is, or would be.
  int64_t corner;
  int64_t row_stride;
  int64_t pixel_stride;
  /// A multiple of the lanes of a vector.
  int64_t channels;
  /// The part inside the image. The rest is read as zero, and is not written.
  int first_row;
  int end_row;
  int first_column;
  int end_column;
};

/// The 36 points of a patch are runs of channels, `point_stride` elements apart.
struct WinogradFunctions {
  using ToPoints = void (*)(const float* image, const Patch& patch, float* points,
                            int64_t point_stride);

  ToPoints transform_input;
  /// The transpose of `transform_output`, for the gradient of the filter.
  ToPoints transform_gradient;
  void (*transform_output)(const float* points, int64_t point_stride, const Patch& patch,
                           const Finish& finish, float* image);
};

WinogradFunctions find_winograd_functions();

/// The matrix that takes the 3 taps of a filter to the 6 points.
std::array<std::array<double, 3>, kWinogradInputs> winograd_filter_transform();

}  // namespace rillet::cpu
