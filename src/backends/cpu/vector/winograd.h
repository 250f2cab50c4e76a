// The transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), in float32. A patch of input pixels and
// a kernel of 3 by 3 taps each become as many points as the patch has pixels. The points' products
// give a tile of output pixels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/vector/finish.h"

namespace rillet::cpu {

/// The side of a tile. With `two`, each output is computed from its own window alone, and the only
/// constant is 1/2.
enum class WinogradTile : uint8_t { two = 2, four = 4 };

constexpr int64_t tile_side(WinogradTile tile) { return static_cast<int64_t>(tile); }
constexpr int64_t patch_side(WinogradTile tile) { return tile_side(tile) + 2; }
constexpr int64_t point_count(WinogradTile tile) { return patch_side(tile) * patch_side(tile); }

inline constexpr int64_t kWinogradTaps = 9;

/// Where the pixels of some squares, patches or tiles, are.
struct Squares {
  static constexpr int64_t kMost = 72;
  /// Stands for a pixel of a tile that is outside the output.
  static constexpr int64_t kNowhere = -1;

  int64_t count;
  /// The bytes from the image to each pixel, by its row-major place in the square and then by
  /// square.
  std::array<std::array<int64_t, kMost>, point_count(WinogradTile::four)> offsets;
};

/// One matrix for each point or pixel of a square, with a row of channels for each square.
struct Planes {
  float* data;
  int64_t stride;

  float* operator[](int64_t plane) const { return data + plane * stride; }
};

/// All counts of channels are multiples of the lanes of a vector.
struct WinogradFunctions {
  using ToPoints = void (*)(const std::byte* image, const Squares& squares, int64_t channels,
                            Planes points);

  ToPoints transform_input;
  /// The transpose of `transform_output`, for the gradient of the filter. Null for `two`.
  ToPoints transform_gradient;
  /// Takes the kernels of up to 64 neighbouring output channels. Gives a bit for each *uneven* one,
  /// whose points are zero: it has a tap so much smaller than another, perhaps zero, that the
  /// rounding of the points would drown it.
  uint64_t (*transform_filter)(const float* taps, int64_t tap_stride, int64_t channels,
                               Planes points);
  /// Replaces the first planes, of `size` elements each, by those of the tiles' pixels. Says
  /// whether all of them are finite.
  bool (*transform_output)(Planes planes, int64_t size);
  /// Finishes the planes of the tiles' pixels, and writes them to an image.
  void (*store)(Planes sums, const Squares& tiles, int64_t channels, const Finish& finish,
                float* image);
};

WinogradFunctions find_winograd_functions(WinogradTile tile);

/// The matrix that takes 3 taps to the 6 points of F(4, 3).
std::array<std::array<double, 3>, patch_side(WinogradTile::four)> winograd_filter_transform();

}  // namespace rillet::cpu
