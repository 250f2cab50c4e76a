// Checks on floating results.
#pragma once

#include "api/tensor_checks.h"
#include "rillet/fills.h"
#include "rillet/gradients.h"
#include "rillet/math.h"
#include "rillet/random.h"
#include "rillet/reductions.h"

namespace rillet::testing {

inline std::vector<double> numbers(const Tensor& x) {
  return cast(x, DType::float64).to_vector<double>();
}

/// Matches `numbers` that are all within `tolerance` of the expected ones.
inline auto are_near(const std::vector<double>& expected, double tolerance = 1e-5) {
  return ::testing::Pointwise(::testing::DoubleNear(tolerance), expected);
}

/// Repeatable float64 values.
inline Tensor noise(const Shape& shape, int seed = 0) {
  return stateless::random_normal(shape, {seed, 1}, DType::float64);
}

}  // namespace rillet::testing

#define EXPECT_NUMBERS(tensor, ...) \
  EXPECT_THAT(::rillet::testing::numbers(tensor), ::rillet::testing::are_near(__VA_ARGS__))
