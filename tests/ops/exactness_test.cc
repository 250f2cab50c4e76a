// Zeros, ties, flat regions and large means, where one rounding more or less changes the answer.
#include <cmath>

#include "api/numeric_checks.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

std::vector<float> floats_in_graph(const std::function<Tensor(const Tensor&)>& body,
                                   const Tensor& x) {
  return run_in_graph(body, x, x.shape()).to_vector<float>();
}

TEST(Exactness, StepsAfterAProductKeepTheirOrder) {
  const Tensor sixes = ones({3, 10}) * 6;
  const Tensor weights = ones({10, 4});
  const auto after_product = [&](const std::function<Tensor(const Tensor&)>& steps) {
    return floats_in_graph([&](const Tensor& x) { return steps(matmul(x, weights)); }, sixes);
  };
  EXPECT_THAT(after_product([](const Tensor& y) { return floor(y / 10); }), Each(6));
  EXPECT_THAT(after_product([](const Tensor& y) { return (y + 1e6 - 1000059) * 0.3; }), Each(0.3F));
  EXPECT_THAT(after_product([](const Tensor& y) { return minimum((y - 59) / 0, 1); }), Each(1));
}

TEST(Exactness, SinglePrecisionErfinvIsThatOfDoublePrecision) {
  const Tensor tiny = pow(2.0F, -range(1.0F, 25.0F));
  const Tensor x = concat({range(-0.999F, 1.0F, 0.001F), 1 - tiny, tiny - 1, tiny * tiny}, 0);
  const Tensor exact = call("Erfinv", {cast(x, DType::float64)});
  const Tensor error = abs(cast(call("Erfinv", {x}), DType::float64) - exact);
  EXPECT_TRUE(all(error <= 6e-7 * abs(exact)).item<bool>());
  EXPECT_THAT(call("Erfinv", {Tensor::of({1.0F, -1.0F, 1.5F})}).to_vector<float>(),
              ElementsAre(HUGE_VALF, -HUGE_VALF, ::testing::IsNan()));
}

TEST(Exactness, ZerosHaveTheSignsThatTensorFlowGives) {
  const Tensor minus_zeros = -zeros({40, 3});
  const auto reciprocal_of = [&](const std::function<Tensor(const Tensor&)>& body) {
    return floats_in_graph([&](const Tensor& x) { return 1 / body(x); }, minus_zeros);
  };
  EXPECT_THAT(reciprocal_of([](const Tensor& x) { return x + 0; }), Each(HUGE_VALF));
  EXPECT_THAT(reciprocal_of([](const Tensor& x) { return x - 0; }), Each(-HUGE_VALF));
  EXPECT_THAT(reciprocal_of([](const Tensor& x) { return relu(x); }), Each(HUGE_VALF));
  EXPECT_THAT(reciprocal_of([](const Tensor& x) { return sign(x); }), Each(HUGE_VALF));
  EXPECT_THAT(reciprocal_of([](const Tensor& x) { return sum(x, 0); }), Each(HUGE_VALF));
  EXPECT_THAT(reciprocal_of([](const Tensor& x) { return sum(x, 1); }), Each(HUGE_VALF));
  EXPECT_THAT(
      reciprocal_of([](const Tensor& x) { return matmul(reshape(x, {120, 1}), ones({1, 2})); }),
      Each(HUGE_VALF));
  EXPECT_THAT(reciprocal_of([](const Tensor& x) { return relu(matmul(x, ones({3, 2})) * -2); }),
              Each(HUGE_VALF));
}

TEST(Exactness, BatchNormalisationSubtractsALargeMeanFirst) {
  const Tensor x = Tensor::of({1e6F, 1e6F + 1}, {1, 2, 1, 1});
  const Tensor y = operation("FusedBatchNormV3",
                             {x, Tensor::of({0.3F}), zeros({1}), Tensor::of({1e6F}), ones({1})},
                             {{"is_training", false}, {"epsilon", 0.0}})
                       .output(0);
  EXPECT_THAT(y.to_vector<float>(), ElementsAre(0, 0.3F));
}

TEST(Exactness, ResizingKeepsAFlatRegionFlat) {
  const Tensor white = ones({1, 9, 9, 3}) * 255;
  for (const Tensor& size : {Tensor::of({20, 23}), Tensor::of({4, 7})}) {
    const Tensor resized = call("ResizeBilinear", {white, size}, {{"half_pixel_centers", true}});
    EXPECT_THAT(resized.to_vector<float>(), Each(255));
  }
  EXPECT_THAT(call("ResizeArea", {white, Tensor::of({3, 3})}).to_vector<float>(), Each(255));
}

}  // namespace
}  // namespace rillet::testing
