#include "rillet/indexing.h"

#include "api/tensor_checks.h"
#include "rillet/gradients.h"
#include "rillet/math.h"

namespace rillet {
namespace {

using testing::counting;
using testing::describe;
using testing::run_in_graph;

/// Indexes a tensor of shape [2,3,4], eagerly and in a graph that knows only its rank.
void expect_picks(std::initializer_list<Index> indices, const std::string& expected) {
  const Tensor x = counting({2, 3, 4});
  EXPECT_EQ(describe(x[indices]), expected);
  EXPECT_EQ(
      describe(run_in_graph([&](const Tensor& t) { return t[indices]; }, x, Shape::unknown(3))),
      expected);
}

TEST(Indexing, TakesIntegersAndSlices) {
  expect_picks({1, -1}, "int32[4] [20 21 22 23]");
  expect_picks({Slice{}, 0, Slice{.start = 1, .step = 2}}, "int32[2,2] [ 1  3 13 15]");
  expect_picks({0, 0, Slice{.step = -1}}, "int32[4] [3 2 1 0]");
  expect_picks({0, 0, Slice{-2, -100, -2}}, "int32[2] [2 0]");
  expect_picks({Slice{5, 9}}, "int32[0,3,4] []");
  expect_picks({0, ellipsis, new_axis, 1}, "int32[3,1] [1 5 9]");
}

TEST(Indexing, TakesIntegerTensors) {
  const Tensor pair = Tensor::of({-1, 0});
  EXPECT_TENSOR(counting({3})[pair], "int32[2] [2 0]");
  expect_picks({Slice{0, 1}, ellipsis, pair}, "int32[1,3,2] [ 3  0  7  4 11  8]");
  expect_picks({Slice{}, pair, pair}, "int32[2,2] [11  0 23 12]");
  expect_picks({0, Tensor::of({0, 1}, {2, 1}), pair}, "int32[2,2] [3 0 7 4]");
  // As in NumPy, positions that a slice keeps apart put their axes first.
  expect_picks({0, Slice{}, pair}, "int32[2,3] [ 3  7 11  0  4  8]");
}

TEST(Indexing, TakesMasks) {
  const Tensor x = counting({2, 3});
  EXPECT_TENSOR(x[x > 3], "int32[2] [4 5]");
  expect_picks({Slice{}, Tensor::of({true, false, true}), 0}, "int32[2,2] [ 0  8 12 20]");
  EXPECT_FAILS(x[Tensor::of({true})], "does not match");
}

TEST(Indexing, TakesIndicesThatOnlyTheRunKnows) {
  const auto pick = function([](const Tensor& x, const Tensor& i) {
    return concat({x[{i, Slice{0, 2}}], x[{0, Slice{.stop = i}}]}, 0);
  });
  EXPECT_TENSOR(pick(counting({3, 3}), 1), "int32[3] [3 4 0]");
  EXPECT_TENSOR(pick(counting({3, 3}), -1), "int32[4] [6 7 0 1]");
  EXPECT_FAILS(pick(counting({3, 3}), 3), "the index 3 is out of range for axis 0");
}

TEST(Indexing, IsDifferentiable) {
  const auto slope = grad([](const Tensor& x) { return x[Slice{.step = -2}] * x[1]; });
  EXPECT_TENSOR(slope(Tensor::of({1.0, 2.0, 3.0})), "float64[3] [2. 4. 2.]");
}

TEST(Indexing, RefusesBadIndices) {
  const Tensor x = counting({2});
  EXPECT_FAILS(x[-3], "out of range");
  EXPECT_FAILS((x[{0, 0}]), "too many");
  EXPECT_FAILS((x[{ellipsis, ellipsis}]), "only one ellipsis");
  EXPECT_FAILS(x[Slice{.step = 0}], "must not be zero");
  EXPECT_FAILS(x[Tensor::of({0.5})], "must be integers");
  EXPECT_FAILS(x[Tensor::of({2})], "is not in [0, 2)");
}

}  // namespace
}  // namespace rillet
