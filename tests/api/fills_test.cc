#include "rillet/fills.h"

#include "api/tensor_checks.h"
#include "rillet/gradients.h"
#include "rillet/math.h"

namespace rillet {
namespace {

using testing::counting;

TEST(Fills, TakeTheDtypeOfTheValue) {
  const Tensor like = counting({2});
  EXPECT_TENSOR(alphas_like(like, 0.5431), "float32[2] [0.5431 0.5431]");
  EXPECT_TENSOR(alphas_like(Tensor::of({0.5}), 5), "int32[1] [5]");
  EXPECT_TENSOR(alphas_like(like, true), "bool[2] [ True  True]");
  EXPECT_TENSOR(alphas_like(like, "pad"), "string[2] ['pad' 'pad']");
  EXPECT_TENSOR(alphas({}, Tensor::scalar<uint8_t>(3)), "uint8[] [3]");
}

TEST(Fills, TakeANamedDtype) {
  EXPECT_EQ(alphas({1}, 0.1, DType::float64).item<double>(), 0.1);
  EXPECT_TENSOR(alphas_like(counting({1}), Tensor::scalar(2), {.dtype = DType::float16}),
                "float16[1] [2.]");
  EXPECT_TENSOR(ones_like(counting({2}), {.dtype = DType::boolean}), "bool[2] [ True  True]");
}

TEST(Fills, MakeZerosAndOnes) {
  EXPECT_TENSOR(zeros({1, 2}), "float32[1,2] [0. 0.]");
  EXPECT_TENSOR(zeros({1}, DType::string), "string[1] ['']");
  EXPECT_TENSOR(ones({0, 3}, DType::int64), "int64[0,3] []");
  EXPECT_TENSOR(zeros_like(counting({2})), "int32[2] [0 0]");
  EXPECT_TENSOR(ones_like(counting({2})), "int32[2] [1 1]");
}

TEST(Fills, RefuseWhatIsNoFill) {
  EXPECT_FAILS(alphas({2, -1}, 0), "cannot be negative");
  EXPECT_FAILS(alphas({2}, counting({2})), "must be a scalar");
  EXPECT_FAILS(ones({2}, DType::string), "numeric or boolean");
}

TEST(Fills, SumTheGradientOfTheValue) {
  const auto slope = grad([](const Tensor& value) { return alphas({2, 3}, value) * 2; });
  EXPECT_EQ(slope(0.5).item<float>(), 12);
}

TEST(Fills, NeedTheTemplateOnlyIfTheyReadItsShape) {
  const Graph graph;
  const GraphScope scope(graph);
  const Tensor known = placeholder(DType::int32, {2}, "known");
  const Tensor partly = placeholder(DType::int32, {kUnknownDim, 2});
  const Tensor optimized = alphas_like(known, 7);
  const Tensor plain = alphas_like(known, 7, {.optimize = false});
  const Tensor varying = alphas_like(partly, 7);
  EXPECT_EQ(plain.shape(), known.shape());
  EXPECT_EQ(varying.shape(), partly.shape());

  const EagerScope eager;
  const Session session(graph);
  EXPECT_TENSOR(session.run({optimized})[0], "int32[2] [7 7]");
  EXPECT_FAILS(session.run({plain}), "known");
  EXPECT_TENSOR(session.run({varying}, {{partly, counting({1, 2})}})[0], "int32[1,2] [7 7]");
}

TEST(Fills, AreNotStoredWhenTheyFeedAnotherOp) {
  // Stored, this fill would take four terabytes.
  const auto corner = function([](const Tensor& value) {
    return slice(ones_like(alphas({1 << 20, 1 << 20}, value)) * value, {5, 5}, {1, 2});
  });
  EXPECT_TENSOR(corner(3.0), "float32[1,2] [3. 3.]");
}

}  // namespace
}  // namespace rillet
