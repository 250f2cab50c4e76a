#include "api/numeric_checks.h"

namespace rillet::testing {
namespace {

TEST(FusedBatchNorm, KeepsAMovingAverageOfUnbiasedStatistics) {
  const Tensor two = Tensor::of({2.0, 2.0});
  const Operation normalized = operation(
      "FusedBatchNormV3", {Tensor::of({0.0, 1.0, 4.0, 7.0}, {1, 2, 1, 2}), two, two, two, two},
      {{"exponential_avg_factor", 0.5}, {"epsilon", 0.0}});
  EXPECT_NUMBERS(normalized.output(0), {0, 0, 4, 4});
  EXPECT_NUMBERS(normalized.output(1), {2, 3});
  EXPECT_NUMBERS(normalized.output(2), {5, 10});
}

}  // namespace
}  // namespace rillet::testing
