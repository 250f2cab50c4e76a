#include "rillet/array.h"

#include "api/tensor_checks.h"
#include "rillet/gradients.h"
#include "rillet/math.h"

namespace rillet {
namespace {

using testing::counting;
using testing::run_in_graph;

TEST(ArrayOps, ReadsShapes) {
  const Tensor x = counting({2, 3});
  EXPECT_TENSOR(shape_of(x, DType::int64), "int64[2] [2 3]");
  EXPECT_TENSOR(dim_of(x, -1), "int32[] [3]");
  EXPECT_TENSOR(rank_of(x), "int32[] [2]");
  EXPECT_TENSOR(num_elements(x), "int32[] [6]");
}

TEST(ArrayOps, MakesRangesAndMarkers) {
  EXPECT_TENSOR(range(5, 0, -2), "int32[3] [5 3 1]");
  EXPECT_TENSOR(range(0, 1, 0.5), "float32[2] [0.  0.5]");
  EXPECT_TENSOR(eye(2, DType::int32), "int32[2,2] [1 0 0 1]");
  EXPECT_TENSOR(one_hot({2, -1}, 3, {.axis = 0, .dtype = DType::int8}), "int8[3,2] [0 0 0 0 1 0]");
}

TEST(ArrayOps, Reshapes) {
  const Tensor x = counting({2, 1, 3});
  EXPECT_EQ(reshape(x, {-1, 2}).shape(), Shape({3, 2}));
  EXPECT_EQ(reshape(counting({0, 6}), {0, 2, -1}).shape(), Shape({0, 2, 3}));
  EXPECT_EQ(expand_dims(x, -1).shape(), Shape({2, 1, 3, 1}));
  EXPECT_EQ(squeeze(x).shape(), Shape({2, 3}));
  EXPECT_TENSOR(bitcast(1.0, DType::uint16), "uint16[2] [    0 16256]");
  EXPECT_FAILS(reshape(x, {4, -1}), "cannot reshape int32[2,1,3]");
  EXPECT_FAILS(squeeze(x, {0}), "its size is not 1");
  EXPECT_FAILS(ensure_shape(x, {2, 3}), "differ");
}

TEST(ArrayOps, KeepsTheKnownPartOfAComputedShape) {
  const GraphScope scope((Graph()));
  const Tensor x = placeholder(DType::float32, {kUnknownDim, 2, 5});
  EXPECT_EQ(reshape(x, stack({dim_of(x, 0), constant(10)})).shape(), Shape({kUnknownDim, 10}));
  const Tensor swapped = gather(shape_of(x), {2, 0, 1});
  EXPECT_EQ(reshape(x, swapped).shape(), Shape({5, kUnknownDim, 2}));
  EXPECT_EQ(broadcast_to(0, slice(swapped, {1}, {-1})).shape(), Shape({kUnknownDim, 2}));
}

TEST(ArrayOps, Reorders) {
  const Tensor x = counting({2, 3});
  EXPECT_TENSOR(transpose(x), "int32[3,2] [0 3 1 4 2 5]");
  EXPECT_TENSOR(run_in_graph([](const Tensor& t) { return transpose(t); }, x),
                "int32[3,2] [0 3 1 4 2 5]");
  EXPECT_EQ(matrix_transpose(counting({4, 2, 3})).shape(), Shape({4, 3, 2}));
  EXPECT_EQ(run_in_graph(matrix_transpose, counting({4, 2, 3})).shape(), Shape({4, 3, 2}));
  EXPECT_TENSOR(reverse(x, -1), "int32[2,3] [2 1 0 5 4 3]");
  EXPECT_TENSOR(roll(x, -4, 1), "int32[2,3] [1 2 0 4 5 3]");
  EXPECT_FAILS(transpose(x, {0, 0}), "each axis once");
}

TEST(ArrayOps, RepeatsAndPads) {
  const Tensor x = Tensor::of({1, 2, 3});
  EXPECT_TENSOR(tile(x, {2}), "int32[6] [1 2 3 1 2 3]");
  EXPECT_TENSOR(broadcast_to(x, {2, 3}), "int32[2,3] [1 2 3 1 2 3]");
  EXPECT_TENSOR(pad(x, {2, 0}), "int32[5] [0 0 1 2 3]");
  EXPECT_TENSOR(pad(x, {0, 1}, 7), "int32[4] [1 2 3 7]");
  EXPECT_TENSOR(pad(x, {2, 1}, PadMode::reflect), "int32[6] [3 2 1 2 3 2]");
  EXPECT_TENSOR(pad(x, {2, 1}, PadMode::symmetric), "int32[6] [2 1 1 2 3 3]");
  EXPECT_FAILS(pad(x, {3, 0}, PadMode::reflect), "too short");
  EXPECT_THROW(tile(x, {int64_t{1} << 62}), Error);
}

TEST(ArrayOps, JoinsAndCuts) {
  const Tensor x = counting({2, 2});
  EXPECT_TENSOR(concat({x, x}, -1), "int32[2,4] [0 1 0 1 2 3 2 3]");
  EXPECT_TENSOR(stack({x, x}, 2), "int32[2,2,2] [0 0 1 1 2 2 3 3]");
  EXPECT_TENSOR(unstack(x, 1)[1], "int32[2] [1 3]");
  EXPECT_TENSOR(split(x, 2, 0)[1], "int32[1,2] [2 3]");
  EXPECT_TENSOR(split_sizes(counting({5}), {1, -1, 1}, 0)[1], "int32[3] [1 2 3]");
  EXPECT_TENSOR(slice(x, {1, 0}, {1, -1}), "int32[1,2] [2 3]");
  EXPECT_FAILS(concat({x, counting({3, 3})}, 0), "may differ only along axis 0");
  EXPECT_FAILS(split(x, 3, 0), "3 equal parts");
  EXPECT_FAILS(slice(x, {2, 0}, {1, 1}), "does not fit axis 0");
}

TEST(ArrayOps, GathersAndScatters) {
  const Tensor x = counting({2, 3});
  const Tensor corners = Tensor::of({0, 0, 1, 2}, {2, 2});
  const Tensor updates = Tensor::of({7, 8});
  EXPECT_TENSOR(gather(x, {2, 0}, {.axis = 1}), "int32[2,2] [2 0 5 3]");
  EXPECT_TENSOR(gather(x, {2, 0}, {.batch_dims = 1}), "int32[2] [2 3]");
  EXPECT_TENSOR(gather_nd(x, corners), "int32[2] [0 5]");
  EXPECT_TENSOR(scatter_nd(corners, updates, {2, 3}), "int32[2,3] [7 0 0 0 0 8]");
  EXPECT_TENSOR(scatter_nd_update(x, corners, updates), "int32[2,3] [7 1 2 3 4 8]");
  EXPECT_TENSOR(scatter_nd_add(x, corners, -updates), "int32[2,3] [-7  1  2  3  4 -3]");
  EXPECT_FAILS(gather(x, {0, 2}), "indices[1] = 2 is not in [0, 2)");
  EXPECT_FAILS(gather_nd(x, {0, 3}), "the position [0,3]");
}

TEST(ArrayOps, GatheringRowsHasASparseGradient) {
  const Tensor x = Tensor::of({1.0, 2.0, 3.0});
  GradientTape tape;
  tape.watch(x);
  const Gradient gradient = tape.gradient(gather(x, {2, 2}), x);
  EXPECT_TRUE(gradient.is_sparse());
  EXPECT_TENSOR(gradient.dense(), "float64[3] [0. 0. 2.]");
}

TEST(ArrayOps, Searches) {
  const Tensor x = counting({2, 2});
  EXPECT_TENSOR(argwhere(x > 1), "int64[2,2] [1 0 1 1]");
  EXPECT_TENSOR(boolean_mask(x, Tensor::of({false, true})), "int32[1,2] [2 3]");
  EXPECT_THROW(run_in_graph([](const Tensor& t) { return boolean_mask(t, Tensor::of({true})); }, x),
               Error);
  const UniqueResult found = unique(Tensor::of({0.0, 3.0, -0.0}));
  EXPECT_TENSOR(found.values, "float64[2] [0. 3.]");
  EXPECT_TENSOR(found.indices, "int32[3] [0 1 0]");
  EXPECT_TENSOR(found.counts, "int32[2] [2 1]");
}

TEST(ArrayOps, CombinesSegments) {
  const Tensor x = Tensor::of<int8_t>({2, 3, 4, 5});
  const Tensor ids = Tensor::of({2, 0, 2, -1});
  EXPECT_TENSOR(segment_sum(x, ids, 3), "int8[3] [3 0 6]");
  EXPECT_TENSOR(segment_prod(x, ids, 3), "int8[3] [3 1 8]");
  EXPECT_TENSOR(segment_mean(cast(x, DType::float32), ids, 3), "float32[3] [3. 0. 3.]");
  EXPECT_TENSOR(segment_max(x, ids, 3), "int8[3] [   3 -128    4]");
  EXPECT_TENSOR(segment_min(x, ids, 3), "int8[3] [  3 127   2]");
  EXPECT_FAILS(segment_sum(x, ids, 2), "the segment id 2 is not in [0, 2)");
}

TEST(ArrayOps, HandlesDiagonals) {
  const Tensor x = counting({2, 3});
  EXPECT_TENSOR(matrix_diag({1, 2}), "int32[2,2] [1 0 0 2]");
  EXPECT_TENSOR(matrix_diag_part(x), "int32[2] [0 4]");
  EXPECT_TENSOR(matrix_set_diag(x, {8, 9}), "int32[2,3] [8 1 2 3 9 5]");
  EXPECT_TENSOR(matrix_band_part(x, -1, 0), "int32[2,3] [0 0 0 3 4 0]");
}

}  // namespace
}  // namespace rillet
