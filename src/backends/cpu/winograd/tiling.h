// How Winograd's method cuts an output into tiles, and its input into overlapping patches.
#pragma once

#include <string>
#include <vector>

#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/winograd.h"
#include "ir/module.h"

namespace rillet::cpu {

inline constexpr int64_t kFloatBytes = sizeof(float);

/// The tiles are numbered row by row, through all images.
class Tiling {
 public:
  Tiling(WinogradTile tile, const Shape& input, const Shape& output, const ir::Window& window);

  /// Whether the convolution is one that the kernels take, with enough channels to pay for the
  /// transforms, and with most of each tile inside the output.
  static bool suits(WinogradTile tile, DType dtype, int64_t in_channels,
                    const ir::Convolution& geometry, const Shape& output);
  static int64_t count_tiles(WinogradTile tile, const Shape& output);

  WinogradTile tile() const { return tile_; }
  int64_t count() const { return rows() * across_; }
  int64_t rows() const { return images_ * down_; }
  int64_t across() const { return across_; }
  int64_t in_channels() const { return input_.channels; }
  int64_t out_channels() const { return output_.channels; }
  int64_t input_bytes() const { return images_ * input_.bytes(); }
  int64_t output_bytes() const { return images_ * output_.bytes(); }
  /// The elements in a row of pixels of the output, and those before a row of tiles.
  int64_t output_row_size() const { return output_.width * output_.channels; }
  int64_t elements_before(int64_t row) const;

  /// These two have zeros for the pixels outside the image.
  void find_patches(const std::byte* input, Range tiles, Squares& found) const;
  void find_tiles_to_read(const std::byte* output, Range tiles, Squares& found) const;
  void find_tiles_to_write(Range tiles, Squares& found) const;

  int64_t direct_flops() const;
  std::string name() const;
  std::string details() const;

 private:
  struct Image {
    int64_t height;
    int64_t width;
    int64_t channels;
    /// How far the first square reaches above it, and to its left.
    int64_t top = 0;
    int64_t left = 0;

    int64_t bytes() const { return height * width * channels * kFloatBytes; }
  };

  int64_t distance_to_zeros(const std::byte* image) const;
  void find(const Image& image, int64_t side, Range tiles, int64_t outside, Squares& found) const;
  template <int kSide>
  void find(Image image, Range tiles, int64_t outside, Squares& found) const;

  WinogradTile tile_;
  int64_t images_;
  Image input_;
  Image output_;
  int64_t down_;
  int64_t across_;
  std::vector<float> zeros_;
};

/// The elements between planes of this size. A power of two would put them all in one cache set.
int64_t plane_stride(int64_t size);

/// A table of offsets for `IndexedMatrix`.
Ints multiples(int64_t count, int64_t stride);

}  // namespace rillet::cpu
