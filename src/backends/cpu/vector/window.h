// The inner loops of pooling and depthwise convolution, which are vectorised along the channels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/vector/finish.h"
#include "rillet/dtype.h"

namespace rillet::cpu {

/// A position of a window that lies inside the image. Offsets are in elements.
struct Tap {
  int64_t image;
  int64_t filter;
};

/// Neighbouring windows in a row that have the same taps, of which there may be none.
struct WindowRun {
  int64_t windows;
  int64_t channels;
  /// Those of the first window. Each further window is `step` elements on in the image.
  const Tap* taps;
  int64_t tap_count;
  int64_t step;
  /// Only for `convolve_row`: the pixels inside the image, counted from the first window's start.
  int64_t first_pixel;
  int64_t end_pixel;
};

/// The most taps that `convolve_row` takes.
inline constexpr int64_t kMostWindowRows = 16;

struct WindowFunctions {
  /// Writes the channels of each window, one after the other. Only `convolve` has a filter.
  using Forward = void (*)(const WindowRun& run, const std::byte* image, const std::byte* filter,
                           const Finish& finish, std::byte* result);
  /// Adds to `result`, given `values` with the channels of each window.
  using Backward = void (*)(const WindowRun& run, const std::byte* image, const std::byte* values,
                            std::byte* result);

  Forward convolve;
  Forward sum;
  Forward maximum;
  /// The result is laid out as the filter.
  Backward filter_gradient;
  /// The result is laid out as the image.
  Backward scatter_to_maximum;
  /// The same for windows that do not overlap. It overwrites all their pixels.
  Backward place_at_maximum;
  /// A faster `convolve` for windows of this width and stride, or null. It takes a whole row at
  /// once, with one tap for the first pixel of each row of the window, even if that is padding.
  Forward (*find_convolve_row)(int64_t width, int64_t stride, int64_t channels);
};

/// For float32 or float64.
WindowFunctions find_window_functions(DType dtype);

}  // namespace rillet::cpu
