// The gradient of a filter by F(4x4, 3x3): the transposes of the forward transforms.
#include <algorithm>
#include <array>
#include <bit>

#include "backends/cpu/contraction.h"
#include "backends/cpu/routine.h"
#include "backends/cpu/vector/gemm.h"
#include "backends/cpu/winograd/convolution.h"
#include "backends/cpu/winograd/tiling.h"

namespace rillet::cpu {
namespace {

constexpr WinogradTile kGradientTile = WinogradTile::four;
constexpr int64_t kGradientPoints = point_count(kGradientTile);

// Gives the gradient of the filter's points, [36, in, out], for each part of the tiles.
class PointGradientParts final : public RoutineOf<PointGradientParts> {
 public:
  PointGradientParts(Tiling tiling, Pieces parts, int threads)
      : tiling_(std::move(tiling)),
        parts_(parts),
        threads_(threads),
        row_offsets_(multiples(tiling_.in_channels(), kFloatBytes)),
        depth_offsets_(multiples(kDepth, tiling_.in_channels() * kFloatBytes)),
        input_stride_(plane_stride(kDepth * tiling_.in_channels())),
        gradient_stride_(plane_stride(kDepth * tiling_.out_channels())) {
    scratch_.reserve(sizeof(Squares));
    inputs_ = scratch_.reserve(kGradientPoints * input_stride_ * kFloatBytes);
    gradients_ = scratch_.reserve(kGradientPoints * gradient_stride_ * kFloatBytes);
  }

  void compute(const KernelArguments& arguments, const Follower* /*follower*/) const override {
    arguments.pool.run(parts_.count, [&](int64_t part, int thread) {
      std::byte* scratch = arguments.scratch + thread * scratch_.bytes();
      std::byte* sums = output(arguments) + part * kGradientPoints * matrix_bytes();
      const Range all = parts_[part];
      for (int64_t first = all.begin; first < all.end; first += kDepth) {
        const Range block{first, std::min(all.end, first + kDepth)};
        transform(arguments, block, scratch);
        multiply(scratch, block.size(), sums, first != all.begin);
      }
    });
  }

 private:
  // The tiles in a block.
  static constexpr int64_t kDepth = 32;

  std::string name() const override { return "winograd filter gradient " + tiling_.name(); }
  std::string details() const override { return tiling_.details(); }
  int64_t flops() const override { return tiling_.direct_flops(); }
  int64_t scratch_bytes() const override { return threads_ * scratch_.bytes(); }
  int64_t matrix_bytes() const {
    return tiling_.in_channels() * tiling_.out_channels() * kFloatBytes;
  }

  void transform(const KernelArguments& arguments, Range block, std::byte* scratch) const {
    auto& squares = *reinterpret_cast<Squares*>(scratch);
    tiling_.find_patches(input(arguments, 0), block, squares);
    transforms_.transform_input(input(arguments, 0), squares, tiling_.in_channels(),
                                {reinterpret_cast<float*>(scratch + inputs_), input_stride_});
    tiling_.find_tiles_to_read(input(arguments, 1), block, squares);
    transforms_.transform_gradient(
        input(arguments, 1), squares, tiling_.out_channels(),
        {reinterpret_cast<float*>(scratch + gradients_), gradient_stride_});
  }

  void multiply(const std::byte* scratch, int64_t depth, std::byte* sums, bool accumulates) const {
    for (int64_t point = 0; point < kGradientPoints; ++point, sums += matrix_bytes()) {
      gemm_.multiply({.rows = tiling_.in_channels(),
                      .columns = tiling_.out_channels(),
                      .depth = depth,
                      .a = {scratch + inputs_ + point * input_stride_ * kFloatBytes,
                            row_offsets_.data(), depth_offsets_.data()},
                      .b = scratch + gradients_ + point * gradient_stride_ * kFloatBytes,
                      .b_row_stride = tiling_.out_channels() * kFloatBytes,
                      .b_panel_stride = gemm_.panel_width * kFloatBytes,
                      .c = sums,
                      .c_row_stride = tiling_.out_channels() * kFloatBytes,
                      .accumulates = accumulates});
    }
  }

  GemmFunctions gemm_ = find_gemm_functions(DType::float32);
  WinogradFunctions transforms_ = find_winograd_functions(kGradientTile);
  Tiling tiling_;
  Pieces parts_;
  int threads_;
  Ints row_offsets_;
  Ints depth_offsets_;
  int64_t input_stride_;
  int64_t gradient_stride_;
  ScratchLayout scratch_;  // Of one thread. The places of the pixels come first.
  int64_t inputs_;
  int64_t gradients_;
};

// The [9, 36] matrix that takes the gradients of a kernel's points to those of its taps.
Matrices points_to_taps(ir::Builder& builder) {
  constexpr int64_t kSide = patch_side(kGradientTile);
  const auto along_axis = winograd_filter_transform();
  Array matrix(DType::float32, {kWinogradTaps, kGradientPoints});
  const std::span<float> elements = matrix.mutable_data<float>();
  for (int64_t tap = 0; tap < kWinogradTaps; ++tap) {
    for (int64_t point = 0; point < kGradientPoints; ++point) {
      elements[tap * kGradientPoints + point] = static_cast<float>(
          along_axis[point / kSide][tap / 3] * along_axis[point % kSide][tap % 3]);
    }
  }
  return {.base = builder.constant(std::move(matrix)),
          .lines = {{kWinogradTaps, kGradientPoints}},
          .depth = {{kGradientPoints, 1}}};
}

}  // namespace

bool winograd_pays_for_filter_gradient(const Type& input, const ir::Convolution& geometry,
                                       const Shape& output) {
  // Each block of tiles reads and writes all the sums, which must therefore stay in a cache.
  return Tiling::suits(kGradientTile, input.dtype, input.shape.dim(-1), geometry, output) &&
         Tiling::count_tiles(kGradientTile, output) >= 128 &&
         input.shape[3] * output[3] <= int64_t{128} * 128;
}

ir::Value winograd_filter_gradient(ir::Value x, ir::Value gradient, const ir::Window& window,
                                   int threads) {
  Tiling tiling(kGradientTile, x.shape(), gradient.shape(), window);
  const int64_t matrix = tiling.in_channels() * tiling.out_channels();
  // The parts decide the order of the additions, so the number of threads has no say.
  const auto most = static_cast<uint64_t>(
      std::min(tiling.count() / 64, std::clamp<int64_t>(16384 / matrix, 4, 32)));
  const Pieces parts{tiling.count(), 1, static_cast<int64_t>(std::bit_floor(most))};
  const ir::Value sums =
      Routine::add(std::make_shared<PointGradientParts>(std::move(tiling), parts, threads),
                   {DType::float32, {parts.count, kGradientPoints * matrix}}, {x, gradient});
  const Matrices points{.base = reduce(ir::ScalarOp::add, sums, {0}),
                        .lines = {{matrix, 1}},
                        .depth = {{kGradientPoints, matrix}}};
  return contract("winograd filter", points_to_taps(x.builder()), points, BatchOrder::stacked,
                  threads);
}

}  // namespace rillet::cpu
