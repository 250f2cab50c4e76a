// Samples of the ops on sparse and ragged tensors.
#include "ops/op_samples.h"
#include "rillet/operation.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

Tensor longs(const std::vector<int64_t>& values) { return Tensor::of(values); }

Tensors operator+(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Two sparse matrices of the shape [3,3] that share one position.
Tensors first_matrix(const Tensor& values = sample({3})) {
  return {Tensor::of<int64_t>({0, 0, 0, 2, 2, 1}, {3, 2}), values, longs({3, 3})};
}
Tensors second_matrix(const Tensor& values = sample({2}, 1, 2)) {
  return {Tensor::of<int64_t>({0, 2, 1, 1}, {2, 2}), values, longs({3, 3})};
}

std::vector<OpSample> layout_samples() {
  const Tensors a = first_matrix();
  const Tensors b = second_matrix();
  return {
      {"SparseToDense", {a[0], a[2], a[1], sample({})}},
      {"SparseReshape", {a[0], a[2], longs({-1})}},
      {"SparseReorder", {Tensor::of<int64_t>({2, 0, 1}, {3, 1}), a[1], longs({3})}},
      {"SparseConcat", {a[0], b[0], a[1], b[1], a[2], b[2]}, {{"concat_dim", 1}}},
      {"SparseSlice", a + Tensors{longs({0, 1}), longs({3, 5})}},
      {"SparseSliceGrad", {sample({1}), a[0], longs({2, 0}), Tensor::of<int64_t>({0, 1}, {1, 2})}},
      {"SparseSplit", Tensors{Tensor::scalar<int64_t>(1)} + a, {{"num_split", 2}}},
      {"SparseFillEmptyRows", a + Tensors{sample({})}},
      {"RaggedFillEmptyRows", {longs({0, 0, 2}), a[1], Tensor::scalar<int64_t>(4), sample({})}},
      {"SparseFillEmptyRowsGrad", {longs({0, 3}), sample({4})}},
      {"RaggedFillEmptyRowsGrad", {longs({0, 3}), sample({4})}},
  };
}

std::vector<OpSample> math_samples() {
  const Tensors a = first_matrix();
  const Tensors b = second_matrix();
  std::vector<OpSample> samples = {
      {"SparseTensorDenseMatMul", a + Tensors{sample({3, 2})}},
      {"SparseTensorDenseMatMul",
       first_matrix(sample({3}, -1, 1, DType::complex128)) +
           Tensors{sample({2, 3}, -1, 1, DType::complex128)},
       {{"adjoint_a", true}, {"adjoint_b", true}}},
      {"SparseTensorDenseAdd", a + Tensors{sample({3, 3})}},
      {"SparseAdd", a + b + Tensors{integer(0)}},
      {"SparseAddGrad", {sample({3}), a[0], b[0], a[0]}},
      {"SparseSparseMaximum", a + b},
      {"SparseSparseMinimum", a + b},
      {"SparseSoftmax", a},
  };
  for (const std::string kind : {"Add", "Mul", "Div"}) {
    samples.push_back({"SparseDenseCwise" + kind, a + Tensors{sample({3, 1}, 1, 2)}});
  }
  for (const std::string kind : {"Sum", "Max", "SumSparse", "MaxSparse"}) {
    samples.push_back({"SparseReduce" + kind, a + Tensors{ints({-1})}});
  }
  const Tensors picks = {sample({3, 2}), ints({2, 0, 2}), ints({0, 0, 2})};
  for (const std::string kind : {"Sum", "Mean", "SqrtN"}) {
    samples.push_back({"SparseSegment" + kind, picks});
    for (const char* variant : {"WithNumSegments", "Grad", "GradV2"}) {
      samples.push_back({"SparseSegment" + kind + variant, picks + Tensors{integer(4)}});
    }
  }
  return samples;
}

std::vector<OpSample> feature_samples() {
  using Types = std::vector<DType>;
  const Tensors a = first_matrix(longs({5, 6, 5}));
  const Tensors b = second_matrix(longs({6, 7}));
  const Tensor dense = Tensor::of<int64_t>({5, 6, 7}, {3, 1});
  const Attrs uniting = {{"set_operation", "union"}};
  const Attrs columns = {
      {"N", 1}, {"sparse_types", Types{DType::int64}}, {"dense_types", Types{DType::int64}}};
  const auto hashed = [](Attrs attrs) {
    return attrs.set("hashed_output", true).set("num_buckets", 10).set("hash_key", 1);
  };
  return {
      {"DenseToDenseSetOperation", {dense, dense}, uniting},
      {"DenseToSparseSetOperation", Tensors{dense} + b, uniting},
      {"SparseToSparseSetOperation", a + b, uniting},
      {"SetSize", a},
      {"SparseCross", a + Tensors{dense}, hashed(columns).set("out_type", DType::int64)},
      {"SparseCrossV2", a + Tensors{dense, Tensor::scalar<std::string>("&")}, columns},
      {"SparseCrossHashed",
       a + Tensors{dense, Tensor::scalar<int64_t>(10), Tensor::scalar(true), longs({1, 2})},
       columns},
      {"RaggedCross",
       {a[1], longs({0, 1, 1, 3}), dense},
       hashed({{"input_order", "DR"},
               {"Nsparse", 0},
               {"ragged_values_types", Types{DType::int64}},
               {"ragged_splits_types", Types{DType::int64}},
               {"sparse_values_types", Types()},
               {"dense_types", Types{DType::int64}},
               {"out_values_type", DType::int64},
               {"out_row_splits_type", DType::int32}})},
  };
}

Tensors through_variants(const Tensors& ragged) {
  const Tensor rows = call("RaggedTensorToVariant", ragged, {{"batched_input", true}});
  const Attrs attrs = {
      {"input_ragged_rank", 0}, {"output_ragged_rank", 1}, {"Tvalues", DType::float64}};
  return operation("RaggedTensorFromVariant", {rows}, attrs).outputs();
}

std::vector<Tensor> through_strings(const std::vector<Tensor>& sparse) {
  const Attrs attrs = {{"dtype", DType::int32}};
  const Operation stacked =
      operation("DeserializeManySparse", {call("SerializeManySparse", sparse)}, attrs);
  return operation("DeserializeSparse", {call("SerializeSparse", stacked.outputs())}, attrs)
      .outputs();
}

std::vector<OpSample> ragged_samples() {
  const Tensor splits = longs({0, 2, 2, 3});
  const Tensor values = sample({3, 2});
  return {
      {"RaggedRange", {ints({0, 5}), integer(3), integer(1)}},
      {.op = "RaggedTensorToVariant",
       .inputs = {splits, values},
       .order = 1,
       .body = through_variants,
       .also_covers = {"RaggedTensorFromVariant", "RaggedTensorToVariantGradient"}},
      {.op = "SerializeManySparse",
       .inputs = {Tensor::of<int64_t>({0, 1, 2, 0}, {2, 2}), ints({7, 8}), longs({3, 2})},
       .body = through_strings,
       .also_covers = {"SerializeSparse", "DeserializeSparse", "DeserializeManySparse"}},
      {"RaggedTensorToSparse", {splits, values}},
      {"RaggedTensorToTensor",
       {ints({4, -1, 2}), values, sample({2}), splits},
       {{"row_partition_types", std::vector<std::string>{"ROW_SPLITS"}}}},
      {"RaggedGather", {splits, values, ints({2, 0, 2})}, {{"OUTPUT_RAGGED_RANK", 1}}},
  };
}

const SampleTable kLayout(layout_samples);
const SampleTable kMath(math_samples);
const SampleTable kFeatures(feature_samples);
const SampleTable kRagged(ragged_samples);

}  // namespace
}  // namespace rillet::testing
