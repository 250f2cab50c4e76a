// What goes to cuBLASLt and cuDNN, as a profile shows it.
#include "on_gpu.h"

namespace rillet::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(CudaLibraries, ADenseLayerIsOneCallInItsOwnType) {
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    const Variable weights(cast(normal({32, 16}, 1), dtype));
    const Tensor bias = cast(normal({16}, 2), dtype);
    const auto layer = [&](const Tensor& x) { return relu(matmul(x, weights) + bias); };
    const auto on_gpu = function(layer, {.runtime = kOnGpu});
    const Tensor x = cast(normal({2, 4, 32}, 3), dtype);
    EXPECT_LT(distance(on_gpu(x), layer(x)), dtype != DType::float32 ? 0.13 : 1e-5);
    const std::string name = "dot 8x32x16" +
                             (dtype != DType::float32 ? " " + std::string(to_string(dtype)) : "") +
                             "+bias";
    // A real library's ReLU may lose NaNs, and then it is not used.
    if (is_emulated()) {
      EXPECT_THAT(steps_of([&] { on_gpu(x); }), ElementsAre(name + "+relu"));
    }
    EXPECT_THAT(steps_of([&] { on_gpu(x); }), Contains(StartsWith(name)));
  }
}

TEST(CudaLibraries, AConvolutionAndItsGradientsKeepAHalfType) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const auto slopes = function(
        [](const Tensor& x, const Tensor& filter) {
          GradientTape tape;
          tape.watch(x);
          tape.watch(filter);
          const std::vector<Gradient> found =
              tape.gradients({sum(square(conv2d(x, filter)))}, {x, filter});
          return std::vector<Tensor>(found.begin(), found.end());
        },
        {.runtime = kOnGpu});
    const Tensor x = cast(normal({2, 8, 8, 8}, 1), dtype);
    const Tensor filter = cast(normal({3, 3, 8, 8}, 2), dtype);
    EXPECT_THAT(steps_of([&] { slopes(x, filter); }),
                Contains(HasSubstr("convolution " + std::string(to_string(dtype)))).Times(3));
  }
}

TEST(CudaLibraries, AFloat32ProductOfWidenedOperandsStaysFloat32) {
  const auto product = function(
      [](const Tensor& x) { return matmul(cast(x, DType::float32), cast(x, DType::float32)); },
      {.runtime = kOnGpu});
  const Tensor x = ones({8, 8}, DType::float16);
  EXPECT_THAT(steps_of([&] { product(x); }), Contains("dot 8x8x8"));
}

TEST(CudaLibraries, AHugeBatchIsSplitAndNoFallback) {
  const auto product = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
  const auto on_gpu = function(product, {.runtime = kOnGpu});
  for (const int64_t batch : {65'536, 2 * 65'535}) {
    const Tensor a = normal({batch, 1, 3}, 1);
    const Tensor b = normal({batch, 3, 2}, 2);
    EXPECT_LT(distance(on_gpu(a, b), product(a, b)), 1e-5);
    EXPECT_THAT(steps_of([&] { on_gpu(a, b); }), ElementsAre("dot 1x3x2"));
  }
}

TEST(CudaLibraries, ALoopOverHalfWeightsUsesThemAsTheyAre) {
  const Variable weights(cast(normal({16, 16}, 1) * 0.2, DType::float16));
  const auto recur = [&](const Tensor& rows) {
    const auto cell = [&](const Tensor& h, const Tensor& x) {
      return tanh(matmul(h, weights) + x);
    };
    return scan(cell, rows, zeros({8, 16}, DType::float16));
  };
  const auto on_gpu = function(recur, {.runtime = kOnGpu});
  const Tensor x = cast(normal({5, 8, 16}, 2), DType::float16);
  EXPECT_LT(distance(on_gpu(x), function(recur)(x)), 1e-2);
  EXPECT_THAT(steps_of([&] { on_gpu(x); }),
              AllOf(Contains("dot 8x16x16 float16"), Each(Not(HasSubstr("fallback")))));
}

TEST(CudaLibraries, ProductsOfBytesStayOnTheDevice) {
  const Tensor codes = cast(normal({32, 16}, 1) * 30, DType::int8);
  const auto products = [&](const Tensor& x) {
    const Tensor bytes = cast(cast(x * 30, DType::int8), DType::int32);
    return matmul(x, cast(codes, DType::float32) * 0.01) +
           cast(matmul(bytes, cast(codes, DType::int32)), DType::float32) * 1e-4;
  };
  const auto on_gpu = function(products, {.runtime = kOnGpu});
  const Tensor x = normal({4, 32}, 2);
  EXPECT_LT(distance(on_gpu(x), products(x)), 1e-4);
  const int64_t downloads = gpu().counts().downloads;
  EXPECT_THAT(steps_of([&] { on_gpu(x); }),
              AllOf(Contains("dot 4x32x16"), Contains(StartsWith("fallback dot"))));
  EXPECT_EQ(gpu().counts().downloads, downloads);
}

}  // namespace
}  // namespace rillet::testing
