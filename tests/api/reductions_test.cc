#include "rillet/reductions.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "rillet/error.h"
#include "rillet/gradients.h"

namespace rillet {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;

Tensor matrix() { return Tensor::of<float>({1, 2, 3, 4, 5, 6}, {2, 3}); }

TEST(Reductions, CoverAllOrSomeAxes) {
  EXPECT_EQ(sum(matrix()).item<float>(), 21);
  EXPECT_THAT(prod(matrix(), -1).to_vector<float>(), ElementsAre(6, 120));
  EXPECT_EQ(max(matrix(), {0}, {.keep_dims = true}).shape(), Shape({1, 3}));
  EXPECT_EQ(min(matrix(), {}).shape(), Shape({2, 3}));
  EXPECT_THROW(sum(matrix(), 2), Error);
  EXPECT_THROW(sum(matrix(), {1, -1}), Error);
}

TEST(Reductions, OfNothingGiveTheIdentity) {
  const Tensor empty = Tensor::of(std::vector<float>());
  EXPECT_EQ(max(empty).item<float>(), -INFINITY);
  EXPECT_TRUE(std::isnan(mean(empty).item<float>()));
  EXPECT_THROW(argmax(empty), Error);
}

TEST(Reductions, IntegerMeansDoNotOverflow) {
  EXPECT_EQ(mean(Tensor::of<uint8_t>({200, 201})).item<uint8_t>(), 200);
}

TEST(Reductions, CountAndTest) {
  const Tensor flags = Tensor::of({true, false, true});
  EXPECT_FALSE(all(flags).item<bool>());
  EXPECT_TRUE(any(flags).item<bool>());
  EXPECT_EQ(count_nonzero(flags).item<int64_t>(), 2);
}

TEST(Reductions, LogsumexpSurvivesExtremes) {
  const Tensor x = Tensor::of<float>({1000, 1000, -INFINITY, -INFINITY}, {2, 2});
  EXPECT_THAT(logsumexp(x, 1).to_vector<float>(),
              ElementsAre(FloatEq(1000 + std::numbers::ln2_v<float>), -INFINITY));
}

TEST(Reductions, MomentsAndNorms) {
  const auto [center, spread] = moments(matrix(), 0);
  EXPECT_THAT(center.to_vector<float>(), ElementsAre(2.5, 3.5, 4.5));
  EXPECT_THAT(spread.to_vector<float>(), ElementsAre(2.25, 2.25, 2.25));
  const Tensor v = Tensor::of<float>({3, -4});
  EXPECT_FLOAT_EQ(stddev(v).item<float>(), 3.5);
  EXPECT_FLOAT_EQ(norm(v).item<float>(), 5);
  EXPECT_FLOAT_EQ(norm(v, 0, {.order = 1}).item<float>(), 7);
  EXPECT_FLOAT_EQ(norm(v, 0, {.order = 3}).item<float>(), std::cbrt(91.0F));
  EXPECT_FLOAT_EQ(norm(v, 0, {.order = INFINITY}).item<float>(), 4);
}

TEST(Reductions, FindTheFirstExtreme) {
  EXPECT_EQ(argmax(Tensor::of({1, 7, 7})).item<int64_t>(), 1);
  EXPECT_THAT(argmin(matrix(), 1, {.dtype = DType::int32}).to_vector<int32_t>(), ElementsAre(0, 0));
}

TEST(Reductions, Scan) {
  const Tensor x = Tensor::of({1, 2, 3});
  EXPECT_THAT(cumsum(x, 0, {.exclusive = true}).to_vector<int32_t>(), ElementsAre(0, 1, 3));
  EXPECT_THAT(cumprod(x, 0, {.reverse = true}).to_vector<int32_t>(), ElementsAre(6, 6, 3));
  EXPECT_THAT(cumulative_logsumexp(Tensor::of<float>({0, 0}), 0).to_vector<float>(),
              ElementsAre(0, FloatEq(std::numbers::ln2_v<float>)));
}

TEST(Reductions, GradientsAtZerosAndTies) {
  const auto of_product = grad([](const Tensor& x) { return prod(x); });
  EXPECT_THAT(of_product(Tensor::of<float>({2, 0, 3})).to_vector<float>(), ElementsAre(0, 6, 0));
  const auto of_maximum = grad([](const Tensor& x) { return max(x); });
  EXPECT_THAT(of_maximum(Tensor::of<float>({1, 4, 4})).to_vector<float>(),
              ElementsAre(0, 0.5, 0.5));
}

}  // namespace
}  // namespace rillet
