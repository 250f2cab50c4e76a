#include "rillet/debugging.h"

#include <cmath>

#include "api/tensor_checks.h"
#include "rillet/gradients.h"
#include "rillet/math.h"

namespace rillet {
namespace {

using testing::counting;

TEST(Debugging, PrintsOnEveryCall) {
  const auto report = function([](const Tensor& x) { print("{} of {}", {x, counting({9})}); });
  ::testing::internal::CaptureStdout();
  report(0.5);
  report(2.0);
  EXPECT_EQ(::testing::internal::GetCapturedStdout(),
            "0.5 of [0 1 2 ... 6 7 8]\n2 of [0 1 2 ... 6 7 8]\n");
  EXPECT_FAILS(print("{}"), "1 of '{}' for 0 values");
}

TEST(Debugging, ThePrintOpStopsAfterItsLimit) {
  const auto pass = function(
      [](const Tensor& x) { return call("Print", {x, x}, {{"message", "x: "}, {"first_n", 1}}); });
  ::testing::internal::CaptureStderr();
  pass(counting({4}));
  EXPECT_TENSOR(pass(counting({4})), "int32[4] [0 1 2 3]");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "x: [0 1 2...]\n");
}

TEST(Debugging, AssertionsPassOrExplain) {
  const Tensor x = Tensor::of({0, 1});
  EXPECT_NO_THROW({
    assert_true(x < 2);
    assert_equal(x, x);
    assert_none_equal(x, 2);
    assert_less_equal(x, 1);
    assert_non_negative(x);
    assert_non_positive(-x);
    assert_near(1.0, 1.05, {.relative = 0.1});
    assert_rank(x, 1);
  });
  EXPECT_FAILS(assert_true(x < 1, "small"), "[small] [expected true, got] [1 0]");
  EXPECT_FAILS(assert_equal(x, 1), "[expected x == y, where x and y are] [0 1] [1]");
  EXPECT_FAILS(assert_none_equal(x, 1), "x != y");
  EXPECT_FAILS(assert_positive(x), "x > y");
  EXPECT_FAILS(assert_negative(-x), "x < y");
  EXPECT_FAILS(assert_near(1.0, 1.05), "x near y");
  EXPECT_FAILS(assert_rank(x, 2), "[expected rank 2, got the shape] [2]");
}

TEST(Debugging, AssertionsRunInsideFunctions) {
  const auto root = function([](const Tensor& x) {
    assert_non_negative(x, "no root");
    return sqrt(x);
  });
  EXPECT_EQ(root(4.0).item<float>(), 2);
  EXPECT_FAILS(root(-4.0), "no root");
}

TEST(Debugging, ChecksValuesAndTheirGradients) {
  EXPECT_EQ(check_numerics(1.5).item<float>(), 1.5);
  EXPECT_FAILS(check_numerics(Tensor::of({1.0F, NAN}), "loss"), "loss: element 1 of [2] is NaN");
  const auto slope = grad([](const Tensor& x) { return sqrt(check_numerics(x, "x")); });
  EXPECT_FAILS(slope(0.0), "in the gradient of: x");
}

}  // namespace
}  // namespace rillet
