#include "backends/cpu/winograd/tiling.h"

#include <algorithm>

#include "backends/cpu/vector/gemm.h"

namespace rillet::cpu {

Tiling::Tiling(WinogradTile tile, const Shape& input, const Shape& output, const ir::Window& window)
    : tile_(tile),
      images_(input[0]),
      input_{input[1], input[2], input[3], window[0].pad_low, window[1].pad_low},
      output_{output[1], output[2], output[3]},
      down_(divide_up(output[1], tile_side(tile))),
      across_(divide_up(output[2], tile_side(tile))),
      zeros_(std::max(input[3], output[3])) {}

bool Tiling::suits(WinogradTile tile, DType dtype, int64_t in_channels,
                   const ir::Convolution& geometry, const Shape& output) {
  const auto is_plain = [](const ir::WindowDim& dim) {
    return dim.size == 3 && dim.stride == 1 && dim.dilation == 1;
  };
  if (dtype != DType::float32 || geometry.groups != 1 || geometry.window.size() != 2 ||
      !is_plain(geometry.window[0]) || !is_plain(geometry.window[1])) {
    return false;
  }
  const int64_t lanes = find_gemm_functions(DType::float32).lanes;
  const auto is_wide = [&](int64_t channels) { return channels >= 16 && channels % lanes == 0; };
  const int64_t fewest_pixels = tile == WinogradTile::two ? 3 : 8;
  return is_wide(in_channels) && is_wide(output[3]) &&
         output[0] * output[1] * output[2] >= fewest_pixels * count_tiles(tile, output);
}

int64_t Tiling::count_tiles(WinogradTile tile, const Shape& output) {
  return output[0] * divide_up(output[1], tile_side(tile)) * divide_up(output[2], tile_side(tile));
}

int64_t Tiling::elements_before(int64_t row) const {
  return (row / down_ * output_.height + row % down_ * tile_side(tile_)) * output_row_size();
}

void Tiling::find_patches(const std::byte* input, Range tiles, Squares& found) const {
  find(input_, patch_side(tile_), tiles, distance_to_zeros(input), found);
}

void Tiling::find_tiles_to_read(const std::byte* output, Range tiles, Squares& found) const {
  find(output_, tile_side(tile_), tiles, distance_to_zeros(output), found);
}

void Tiling::find_tiles_to_write(Range tiles, Squares& found) const {
  find(output_, tile_side(tile_), tiles, Squares::kNowhere, found);
}

int64_t Tiling::distance_to_zeros(const std::byte* image) const {
  return reinterpret_cast<intptr_t>(zeros_.data()) - reinterpret_cast<intptr_t>(image);
}

template <int kSide>
void Tiling::find(Image image, Range tiles, int64_t outside, Squares& found) const {
  const int64_t step = tile_side(tile_);
  const int64_t pixel_bytes = image.channels * kFloatBytes;
  found.count = tiles.size();
  for (int64_t row = tiles.begin / across_; row * across_ < tiles.end; ++row) {
    const int64_t begin = std::max<int64_t>(tiles.begin - row * across_, 0);
    const int64_t end = std::min(tiles.end - row * across_, across_);
    const int64_t first_square = row * across_ - tiles.begin;
    const int64_t top = row % down_ * step - image.top;
    const int64_t rows_before = row / down_ * image.height;
    for (int64_t y = top; y < top + kSide; ++y) {
      const uint64_t width = y >= 0 && y < image.height ? image.width : 0;
      const int64_t start = (rows_before + y) * image.width * pixel_bytes;
      auto* const offsets = &found.offsets[(y - top) * kSide];
      for (int64_t column = begin; column < end; ++column) {
#pragma GCC unroll 6
        for (int i = 0; i < kSide; ++i) {
          const int64_t x = column * step - image.left + i;
          offsets[i][first_square + column] =
              static_cast<uint64_t>(x) < width ? start + x * pixel_bytes : outside;
        }
      }
    }
  }
}

void Tiling::find(const Image& image, int64_t side, Range tiles, int64_t outside,
                  Squares& found) const {
  if (side == 2) return find<2>(image, tiles, outside, found);
  if (side == 4) return find<4>(image, tiles, outside, found);
  find<6>(image, tiles, outside, found);
}

int64_t Tiling::direct_flops() const {
  return 2 * kWinogradTaps * in_channels() * elements_before(rows());
}

std::string Tiling::name() const {
  const auto shape = [&](const Image& image) {
    return Shape{images_, image.height, image.width, image.channels};
  };
  return fmt::format("{0}x{0} {1} to {2}", tile_side(tile_), shape(input_), shape(output_));
}

std::string Tiling::details() const { return fmt::format("{},{}", input_.top, input_.left); }

int64_t plane_stride(int64_t size) {
  constexpr int64_t kLine = kBufferAlignment / kFloatBytes;
  return (divide_up(size, kLine) | 1) * kLine;
}

Ints multiples(int64_t count, int64_t stride) {
  Ints offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

}  // namespace rillet::cpu
