#include "rillet/shapes.h"

#include "api/tensor_checks.h"
#include "rillet/math.h"

namespace rillet {
namespace {

using testing::counting;
using testing::describe;
using testing::run_in_graph;
using ShapeFunction = std::function<Tensor(const Tensor&)>;

/// Checks `f` on a shape in both dtypes: eagerly, and in graphs that know its length or nothing.
void expect_gives(const ShapeFunction& f, const std::vector<int32_t>& dims,
                  const std::string& text) {
  for (const DType dtype : {DType::int32, DType::int64}) {
    const Tensor shape = cast(Tensor::of(dims), dtype);
    const std::string expected = std::string(to_string(dtype)) + text;
    EXPECT_EQ(describe(f(shape)), expected);
    EXPECT_EQ(describe(run_in_graph(f, shape, shape.shape())), expected);
    EXPECT_EQ(describe(run_in_graph(f, shape)), expected);
  }
}

void expect_refuses(const ShapeFunction& f, const std::vector<int32_t>& dims) {
  EXPECT_THROW(f(Tensor::of(dims)), Error);
  EXPECT_THROW(run_in_graph(f, Tensor::of(dims)), Error);
}

TEST(ShapeAlgebra, Measures) {
  expect_gives([](const Tensor& s) { return shapes::size(s); }, {4, 2, 1}, "[] [8]");
  expect_gives([](const Tensor& s) { return shapes::size(s); }, {}, "[] [1]");
  expect_gives([](const Tensor& s) { return shapes::size(s, 0); }, {4, 2, 1}, "[] [4]");
  expect_gives([](const Tensor& s) { return shapes::size(s, -2); }, {4, 2, 1}, "[] [2]");
  expect_gives(shapes::num_dimensions, {4, 2, 1}, "[] [3]");
  expect_refuses([](const Tensor& s) { return shapes::size(s, 3); }, {4, 2, 1});
}

TEST(ShapeAlgebra, MergesDimensions) {
  const auto at = [](int axis) {
    return [axis](const Tensor& s) { return shapes::reduce_dims(s, axis); };
  };
  expect_gives(shapes::flatten, {4, 2, 1}, "[1] [8]");
  expect_gives(at(1), {2, 2, 2}, "[2] [2 4]");
  expect_gives(at(0), {2, 2, 2}, "[1] [8]");
  expect_gives(at(-1), {2, 2, 2}, "[3] [2 2 2]");
  expect_refuses(at(3), {2, 2, 2});
  expect_refuses(at(-4), {2, 2, 2});
}

TEST(ShapeAlgebra, Squeezes) {
  expect_gives(shapes::squeeze, {4, 1, 2, 1}, "[2] [4 2]");
  expect_gives(shapes::squeeze, {1, 1}, "[0] []");
}

TEST(ShapeAlgebra, TakesAndAddsDimensions) {
  expect_gives(shapes::head, {4, 2, 1}, "[1] [4]");
  expect_gives(shapes::tail, {4, 2, 1}, "[1] [1]");
  expect_gives([](const Tensor& s) { return shapes::take(s, 2); }, {4, 2, 1}, "[2] [4 2]");
  expect_gives([](const Tensor& s) { return shapes::take_last(s, 2); }, {4, 2, 1}, "[2] [2 1]");
  expect_gives([](const Tensor& s) { return shapes::take_last(s, 0); }, {4, 2, 1}, "[0] []");
  expect_gives([](const Tensor& s) { return shapes::prepend(s, 3); }, {4, 2}, "[3] [3 4 2]");
  expect_gives([](const Tensor& s) { return shapes::append(s, {5, 6}); }, {4}, "[3] [4 5 6]");
  expect_refuses(shapes::head, {});
  expect_refuses([](const Tensor& s) { return shapes::take(s, -1); }, {4});
  expect_refuses([](const Tensor& s) { return shapes::take_last(s, 2); }, {4});
  EXPECT_FAILS(shapes::head(Tensor::of({1.5})), "int32 or int64 vector");
}

TEST(ShapeAlgebra, Chains) {
  expect_gives(
      [](const Tensor& s) {
        return shapes::prepend(shapes::flatten(shapes::take(shapes::squeeze(s), 2)),
                               shapes::size(s, -1));
      },
      {2, 1, 3, 4}, "[2] [4 6]");
  const auto rows = [](const Tensor& x) {
    return reshape(x, shapes::append(shapes::head(shape_of(x)), -1));
  };
  EXPECT_EQ(run_in_graph(rows, counting({2, 3, 4})).shape(), Shape({2, 12}));
  EXPECT_EQ(reshape(counting({2, 3}), shapes::size({2, 3})).shape(), Shape({6}));
}

TEST(ShapeAlgebra, ReshapesTensors) {
  const Tensor x = counting({2, 2, 2});
  EXPECT_TENSOR(run_in_graph(shapes::flatten_tensor, x), "int32[8] [0 1 2 3 4 5 6 7]");
  EXPECT_EQ(shapes::reduce_tensor_dims(x, 1).shape(), Shape({2, 4}));
  const GraphScope scope((Graph()));
  const Tensor batch = placeholder(DType::float32, {kUnknownDim, 3, 4});
  EXPECT_EQ(shapes::reduce_tensor_dims(batch, 1).shape(), Shape({kUnknownDim, 12}));
}

TEST(ShapeAlgebra, ServesGradientRules) {
  expect_gives([](const Tensor& s) { return shapes::reduced_shape(s, {0, -1}); }, {2, 3, 5},
               "[3] [1 3 1]");
  expect_refuses([](const Tensor& s) { return shapes::reduced_shape(s, 2); }, {2, 3});
  expect_gives([](const Tensor& s) { return shapes::broadcast(s, {3}); }, {2, 1}, "[2] [2 3]");
  expect_gives([](const Tensor& s) { return shapes::broadcast_gradient_args(s, {4, 2, 3}).first; },
               {2, 1}, "[2] [0 2]");
  expect_gives([](const Tensor& s) { return shapes::concat_offset({s, s, s}, -1)[2]; }, {2, 3},
               "[2] [0 6]");
  expect_gives(shapes::invert_permutation, {2, 0, 1}, "[3] [1 2 0]");
  expect_refuses(shapes::invert_permutation, {1, 1});
  EXPECT_TENSOR(shapes::shape_n({counting({2}), counting({3, 4})})[1], "int32[2] [3 4]");
  const auto [kept, places] = shapes::setdiff1d({5, 6, 7, 5}, {6});
  EXPECT_TENSOR(kept, "int32[3] [5 7 5]");
  EXPECT_TENSOR(places, "int32[3] [0 2 3]");
  EXPECT_TENSOR(shapes::dynamic_stitch({Tensor::of({2, 0}), Tensor::of({1, 2})},
                                       {Tensor::of({4, 5}), Tensor::of({6, 7})}),
                "int32[3] [5 6 7]");
}

}  // namespace
}  // namespace rillet
