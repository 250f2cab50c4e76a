#include "api/tensor_checks.h"

namespace rillet {
namespace {

Tensor longs(std::initializer_list<int64_t> all) { return Tensor::of(all); }

Tensor dense(const Operation& sparse) {
  return call("SparseToDense", {sparse.output(0), sparse.output(2), sparse.output(1), 0});
}

/// The matrix [[1,0,2],[0,0,0],[0,3,0]].
class Sparse : public ::testing::Test {
 protected:
  const Tensor indices = reshape(longs({0, 0, 0, 2, 2, 1}), {3, 2});
  const Tensor values = Tensor::of({1, 2, 3});
  const Tensor shape = longs({3, 3});
};

TEST_F(Sparse, Rearranges) {
  EXPECT_TENSOR(
      dense(operation("SparseSlice", {indices, values, shape, longs({0, 1}), longs({1, 9})})),
      "int32[1,2] [0 2]");
  EXPECT_TENSOR(operation("SparseConcat", {indices, indices, values, values, shape, shape},
                          {{"concat_dim", 1}})
                    .output(1),
                "int32[6] [1 2 1 2 3 3]");
  EXPECT_TENSOR(call("SparseReshape", {indices, shape, longs({-1})}), "int64[3,1] [0 2 7]");
  const Operation filled = operation("SparseFillEmptyRows", {indices, values, shape, 9});
  EXPECT_TENSOR(filled.output(1), "int32[4] [1 2 9 3]");
  EXPECT_TENSOR(filled.output(3), "int64[3] [0 1 3]");
}

TEST_F(Sparse, Computes) {
  EXPECT_TENSOR(
      call("SparseTensorDenseMatMul", {indices, values, shape, testing::counting({3, 1})}),
      "int32[3,1] [4 0 3]");
  EXPECT_TENSOR(call("SparseReduceSum", {indices, values, shape, 1}), "int32[3] [3 0 3]");
  EXPECT_TENSOR(
      operation("SparseAdd", {indices, values, shape, indices, values, shape, 3}).output(1),
      "int32[2] [4 6]");
  EXPECT_TENSOR(call("SparseSegmentSum", {values, {2, 2, 0}, {0, 0, 2}}), "int32[3] [6 0 1]");
}

TEST_F(Sparse, RefusesBadPositions) {
  EXPECT_FAILS(call("SparseToDense", {indices, longs({2, 3}), values, 0}),
               "[2,1] lies outside the shape [2,3]");
  EXPECT_FAILS(call("SparseToDense", {reverse(indices, 0), shape, values, 0}), "must be sorted");
  EXPECT_FAILS(call("SparseSegmentSum", {values, {3}, {0}}), "indices[0] = 3 is not in [0, 3)");
  EXPECT_FAILS(call("SparseSegmentSum", {values, {0, 0}, {1, 0}}), "must be sorted");
}

TEST(Sets, AreSortedAndDistinct) {
  const Tensor a = Tensor::of({3, 1, 3, 5, 5, 5}, {2, 3});
  const Tensor b = Tensor::of({2, 5}, {2, 1});
  EXPECT_TENSOR(dense(operation("DenseToDenseSetOperation", {a, b}, {{"set_operation", "union"}})),
                "int32[2,3] [1 2 3 5 0 0]");
  EXPECT_TENSOR(dense(operation("DenseToDenseSetOperation", {a, b}, {{"set_operation", "b-a"}})),
                "int32[2,1] [2 0]");
}

TEST(Crosses, VaryTheLastColumnFastest) {
  const Attrs columns = {{"N", 0},
                         {"sparse_types", std::vector<DType>()},
                         {"dense_types", std::vector{DType::string, DType::int64}}};
  const Operation crosses = operation(
      "SparseCrossV2",
      {Tensor::of<std::string>({"a", "b"}, {1, 2}), reshape(longs({1, 2}), {1, 2}), "&"}, columns);
  EXPECT_TENSOR(crosses.output(1), "string[4] ['a&1' 'a&2' 'b&1' 'b&2']");
}

TEST(Ragged, PadsGathersAndSurvivesVariants) {
  const Operation rows = operation("RaggedRange", {1, {3, 1, 2}, 1});
  const Tensor splits = rows.output(0);
  const Tensor values = rows.output(1);
  const Attrs by_splits = {{"row_partition_types", std::vector<std::string>{"ROW_SPLITS"}}};
  EXPECT_TENSOR(call("RaggedTensorToTensor", {-1, values, 0, splits}, by_splits),
                "int32[3,2] [1 2 0 0 1 0]");
  EXPECT_FAILS(call("RaggedTensorToTensor", {-1, values, 0, longs({0, 9})}, by_splits),
               "must run from 0 to 3");
  EXPECT_TENSOR(
      operation("RaggedGather", {splits, values, {2, 0}}, {{"OUTPUT_RAGGED_RANK", 1}}).output(1),
      "int32[3] [1 1 2]");

  const Tensor variants =
      call("RaggedTensorToVariant", {splits, values}, {{"batched_input", true}});
  const Operation back =
      operation("RaggedTensorFromVariant", {reverse(variants, 0)},
                {{"input_ragged_rank", 0}, {"output_ragged_rank", 1}, {"Tvalues", DType::int32}});
  EXPECT_TENSOR(back.output(0), "int64[4] [0 1 1 3]");
  EXPECT_TENSOR(back.output(1), "int32[3] [1 1 2]");
}

}  // namespace
}  // namespace rillet
