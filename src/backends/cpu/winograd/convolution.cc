// A task transforms a block of patches, multiplies them with one matrix for each point, and
// transforms the products back, all within the second cache. Two kinds of sum are computed
// directly: those of uneven kernels, whose zero or tiny taps the points would drown, and those that
// are not finite, since the transforms turn an infinity into NaN and overflow sooner than a plain
// fusion.
#include "backends/cpu/winograd/convolution.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/routine.h"
#include "backends/cpu/vector/gemm.h"
#include "backends/cpu/winograd/filter.h"
#include "backends/cpu/winograd/tiling.h"

namespace rillet::cpu {
namespace {

// Asks the memory for the part of a tensor that the next block will need, a little at a time. That
// hides it behind the products. The transforms alone would mostly wait.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const std::byte* tensor, int64_t bytes, const Tiling& tiling, Range block) {
    if (tensor == nullptr) return;
    const int64_t per_tile = bytes / tiling.count();
    // Patches reach into the next row of tiles.
    const int64_t begin = std::min(bytes, (block.end + tiling.across() / 2) * per_tile);
    next_ = tensor + begin;
    end_ = tensor + std::min(bytes, begin + block.size() * per_tile);
    share_ = divide_up(end_ - next_, point_count(tiling.tile()) * kLine);
  }

  void fetch_share() {
    for (int64_t i = 0; i < share_ && end_ - next_ >= kLine; ++i, next_ += kLine) {
      __builtin_prefetch(next_, 0, 2);
    }
  }

 private:
  static constexpr int64_t kLine = 64;

  const std::byte* next_ = nullptr;
  const std::byte* end_ = nullptr;
  int64_t share_ = 0;
};

// The operands are x, the filter and its points.
class WinogradConvolution final : public RoutineOf<WinogradConvolution> {
 public:
  WinogradConvolution(Tiling tiling, const FilterPoints& filter, int threads)
      : tiling_(std::move(tiling)),
        filter_(filter),
        transforms_(find_winograd_functions(tiling_.tile())),
        threads_(threads),
        block_tiles_(kBlockPoints / points() / kTileRows * kTileRows),
        input_stride_(plane_stride(block_tiles_ * depth())),
        product_stride_(plane_stride(block_tiles_ * std::min(kColumns, channels()))),
        pixel_offsets_(multiples(block_tiles_, depth() * kFloatBytes)),
        channel_offsets_(multiples(std::max(depth(), kColumns), kFloatBytes)),
        filter_row_offsets_(multiples(depth(), channels() * kFloatBytes)) {
    choose_tasks();
    scratch_.reserve(2 * sizeof(Squares));
    inputs_ = scratch_.reserve(points() * input_stride_ * kFloatBytes);
    products_ = scratch_.reserve(points() * product_stride_ * kFloatBytes);
    packed_taps_ = scratch_.reserve(depth() * kColumns * kFloatBytes);
  }

  int64_t channels() const override { return tiling_.out_channels(); }
  int64_t part_unit() const override { return has_fixed_tasks_ ? tiling_.output_row_size() : 0; }
  int64_t fixed_parts() const override { return has_fixed_tasks_ ? bands_.count : 0; }

  void compute(const KernelArguments& arguments, const Follower* follower) const override {
    arguments.pool.run(bands_.count * columns_.count, [&](int64_t task, int thread) {
      const Range rows = bands_[task % bands_.count];
      const int64_t first = rows.begin * tiling_.across();
      const Pieces blocks = Pieces::at_most(block_tiles_, rows.size() * tiling_.across());
      for (int64_t i = 0; i < blocks.count; ++i) {
        convolve(arguments, {first + blocks[i].begin, first + blocks[i].end},
                 columns_[task / bands_.count], arguments.scratch + thread * scratch_.bytes());
      }
      if (follower == nullptr) return;
      follower->follow(
          task, {tiling_.elements_before(rows.begin), tiling_.elements_before(rows.end)}, thread);
    });
  }

 private:
  // Each block reads the whole filter, and should yet keep its own points in the second cache.
  static constexpr int64_t kBlockPoints = 1080;
  static_assert(kBlockPoints / point_count(WinogradTile::two) <= Squares::kMost);
  // The output channels that are finished together: a whole number of the widest panels.
  static constexpr int64_t kColumns = 64;

  // Some output channels of a block of tiles.
  struct Block {
    const std::byte* image;
    const float* taps;
    const Squares& patches;
    Range columns;
    std::byte* scratch;

    int64_t plane_size() const { return patches.count * columns.size(); }
  };

  std::string name() const override { return "winograd " + tiling_.name(); }
  std::string details() const override { return tiling_.details(); }
  int64_t flops() const override { return tiling_.direct_flops(); }
  int64_t scratch_bytes() const override { return threads_ * scratch_.bytes(); }

  int64_t depth() const { return tiling_.in_channels(); }
  int64_t points() const { return point_count(tiling_.tile()); }
  int64_t tile_pixels() const { return tile_side(tiling_.tile()) * tile_side(tiling_.tile()); }
  // The pixel of a patch that a pixel of its tile reads through a tap.
  int64_t pixel_under(int64_t tap, int64_t pixel) const {
    const int64_t side = tile_side(tiling_.tile());
    return (pixel / side + tap / 3) * patch_side(tiling_.tile()) + pixel % side + tap % 3;
  }

  // A task is a band of whole rows of tiles. If those are few, the threads share the columns too.
  void choose_tasks() {
    constexpr int64_t kPlentyOfBands = 32;
    bands_ = Pieces::at_most(std::max<int64_t>(block_tiles_ / tiling_.across(), 1), tiling_.rows());
    columns_ = {channels(), filter_.width(), 1};
    has_fixed_tasks_ = bands_.count >= kPlentyOfBands;
    if (has_fixed_tasks_) {
      bands_.count = std::clamp(2 * kPlentyOfBands, bands_.count, bands_.size);
      return;
    }
    const int64_t most_bands = std::min(bands_.size, bands_.count + threads_);
    for (Pieces bands = bands_; bands.count <= most_bands; ++bands.count) {
      Pieces columns = {channels(), filter_.width(), 1};
      for (; columns.count <= std::min<int64_t>(threads_, columns.units()); ++columns.count) {
        if (duration(bands, columns) >= duration(bands_, columns_)) continue;
        bands_ = bands;
        columns_ = columns;
      }
    }
  }

  // In proportion to the time of the busiest thread. Each task transforms its patches, and reads
  // its part of the filter, which costs as much as so many more columns and tiles.
  int64_t duration(Pieces bands, Pieces columns) const {
    constexpr int64_t kTransformCost = 16;
    constexpr int64_t kFilterCost = 8;
    return divide_up(bands.count * columns.count, threads_) *
           (bands.longest() * tiling_.across() + kFilterCost) *
           (columns.longest() + kTransformCost);
  }

  void convolve(const KernelArguments& arguments, Range range, Range all_columns,
                std::byte* scratch) const {
    const std::byte* image = input(arguments, 0);
    const std::byte* filter_points = input(arguments, 2);
    auto& [patches, tiles] = *reinterpret_cast<std::array<Squares, 2>*>(scratch);
    tiling_.find_patches(image, range, patches);
    tiling_.find_tiles_to_write(range, tiles);
    const Planes inputs{reinterpret_cast<float*>(scratch + inputs_), input_stride_};
    const Planes sums{reinterpret_cast<float*>(scratch + products_), product_stride_};
    const auto uneven = filter_.uneven_kernels(filter_points);
    if (uneven) transforms_.transform_input(image, patches, depth(), inputs);
    const Finish finish = epilogue().bind(arguments);
    std::array<Prefetcher, 3> prefetchers;
    if (has_fixed_tasks_) {  // Smaller tensors are in the caches.
      prefetchers = {Prefetcher(image, tiling_.input_bytes(), tiling_, range),
                     Prefetcher(output(arguments), tiling_.output_bytes(), tiling_, range),
                     Prefetcher(finish.addend, tiling_.output_bytes(), tiling_, range)};
    }

    for (int64_t column = all_columns.begin; column < all_columns.end; column += kColumns) {
      const Block block{image,
                        static_cast<const float*>(arguments.inputs[1]),
                        patches,
                        {column, std::min(all_columns.end, column + kColumns)},
                        scratch};
      if (uneven) {
        multiply_points(block, inputs, filter_points, sums, prefetchers);
        const bool is_finite = transforms_.transform_output(sums, block.plane_size());
        for (const FilterPoints::Channels kernel : *uneven) add_kernel(block, kernel, sums);
        if (!is_finite) redo_unless_finite(block, sums);
      } else {
        sum_directly(block, sums);
      }
      const int64_t offset = column * kFloatBytes;
      transforms_.store(sums, tiles, block.columns.size(), finish.at(offset, offset),
                        static_cast<float*>(arguments.outputs[0]) + column);
    }
  }

  // A product of a row for each tile with the panels at `b`.
  BlockProduct product(const Block& block, IndexedMatrix a, const std::byte* b, float* c) const {
    return {.rows = block.patches.count,
            .columns = block.columns.size(),
            .depth = depth(),
            .a = a,
            .b = b,
            .b_row_stride = filter_.width() * kFloatBytes,
            .b_panel_stride = filter_.panel_bytes(),
            .c = reinterpret_cast<std::byte*>(c),
            .c_row_stride = block.columns.size() * kFloatBytes};
  }

  void multiply_points(const Block& block, Planes inputs, const std::byte* filter_points,
                       Planes products, std::span<Prefetcher> prefetchers) const {
    // A smaller filter is in some cache, from where the processor fetches it well enough.
    const bool fetches = filter_.bytes() > int64_t{2} << 20U;
    BlockProduct p = product(block, {nullptr, pixel_offsets_.data(), channel_offsets_.data()},
                             filter_points, products[0]);
    for (int64_t point = 0; point < points(); ++point) {
      const int64_t here = filter_.offset_of(point, block.columns.begin);
      const int64_t next = point + 1 < points()
                               ? filter_.offset_of(point + 1, block.columns.begin)
                               : filter_.offset_of(0, block.columns.end % channels());
      p.a.data = reinterpret_cast<const std::byte*>(inputs[point]);
      p.b = filter_points + here;
      p.c = reinterpret_cast<std::byte*>(products[point]);
      p.next_b = fetches ? next - here : 0;
      for (Prefetcher& prefetcher : prefetchers) prefetcher.fetch_share();
      gemm_.multiply(p);
    }
  }

  void add_kernel(const Block& block, FilterPoints::Channels kernel, Planes sums) const {
    if (kernel.out < block.columns.begin || kernel.out >= block.columns.end) return;
    const std::byte* channel = block.image + kernel.in * kFloatBytes;
    for (int64_t pixel = 0; pixel < tile_pixels(); ++pixel) {
      std::array<float, Squares::kMost> totals{};
      for (int64_t tap = 0; tap < kWinogradTaps; ++tap) {
        const float weight = block.taps[(tap * depth() + kernel.in) * channels() + kernel.out];
        const auto& offsets = block.patches.offsets[pixel_under(tap, pixel)];
        for (int64_t i = 0; i < block.patches.count; ++i) {
          totals[i] += weight * *reinterpret_cast<const float*>(channel + offsets[i]);
        }
      }
      float* column = sums[pixel] + (kernel.out - block.columns.begin);
      for (int64_t i = 0; i < block.patches.count; ++i)
        column[i * block.columns.size()] += totals[i];
    }
  }

  void sum_directly(const Block& block, Planes sums) const {
    std::byte* packed = block.scratch + packed_taps_;
    for (int64_t tap = 0; tap < kWinogradTaps; ++tap) {
      const float* weights = block.taps + tap * depth() * channels() + block.columns.begin;
      gemm_.pack({.from = {reinterpret_cast<const std::byte*>(weights), channel_offsets_.data(),
                           filter_row_offsets_.data()},
                  .lines = block.columns.size(),
                  .depth = depth(),
                  .width = filter_.width(),
                  .to = packed,
                  .panel_stride = filter_.panel_bytes()});
      for (int64_t pixel = 0; pixel < tile_pixels(); ++pixel) {
        const int64_t* rows = block.patches.offsets[pixel_under(tap, pixel)].data();
        BlockProduct p =
            product(block, {block.image, rows, channel_offsets_.data()}, packed, sums[pixel]);
        p.accumulates = tap > 0;
        gemm_.multiply(p);
      }
    }
  }

  // The finite sums keep their bits, so that they do not depend on what is outside their windows.
  void redo_unless_finite(const Block& block, Planes sums) const {
    const Planes direct{sums[tile_pixels()], sums.stride};
    sum_directly(block, direct);
    for (int64_t pixel = 0; pixel < tile_pixels(); ++pixel) {
      std::transform(sums[pixel], sums[pixel] + block.plane_size(), direct[pixel], sums[pixel],
                     [](float sum, float again) { return std::isfinite(sum) ? sum : again; });
    }
  }

  Tiling tiling_;
  FilterPoints filter_;
  GemmFunctions gemm_ = find_gemm_functions(DType::float32);
  WinogradFunctions transforms_;
  int threads_;
  int64_t block_tiles_;
  int64_t input_stride_;
  int64_t product_stride_;
  Ints pixel_offsets_;
  Ints channel_offsets_;
  Ints filter_row_offsets_;
  Pieces bands_;
  Pieces columns_;
  bool has_fixed_tasks_ = false;
  ScratchLayout scratch_;  // Of one thread. The places of the patches and the tiles come first.
  int64_t inputs_;
  int64_t products_;
  int64_t packed_taps_;
};

}  // namespace

bool winograd_pays(WinogradTile tile, ir::Value filter, const ir::Convolution& geometry,
                   const Shape& output) {
  // Few tiles cannot pay for reading the larger filter, and still less for making it in each run.
  const bool varies = filter.instruction().variability == ir::Variability::varying;
  return Tiling::suits(tile, filter.dtype(), filter.dim(-2), geometry, output) &&
         Tiling::count_tiles(tile, output) >= (varies ? 32 : 12);
}

ir::Value winograd_convolution(WinogradTile tile, ir::Value x, ir::Value filter,
                               const ir::Window& window, const Shape& shape, int threads) {
  const FilterPoints layout(tile, x.dim(3), shape[3]);
  const auto convolution = std::make_shared<WinogradConvolution>(
      Tiling(tile, x.shape(), shape, window), layout, threads);
  return Routine::add(convolution, {DType::float32, shape}, {x, filter, layout.transform(filter)});
}

}  // namespace rillet::cpu
