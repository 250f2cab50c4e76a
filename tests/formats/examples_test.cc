#include "api/tensor_checks.h"
#include "formats/test_files.h"

namespace rillet::testing {
namespace {

using Strings = std::vector<std::string>;
using DTypes = std::vector<DType>;

std::string integers(const std::string& values) { return "int64_list { value: [" + values + "] }"; }

/// A record whose feature "a" holds these integers.
std::string example(const std::string& values) {
  return to_binary("Example", "features { feature { key: 'a' value {" + integers(values) + "} } }");
}

Tensor keys(const Strings& strings) { return Tensor::of(strings); }

std::vector<Tensor> parse_dense(const Tensor& records, const Shape& shape, const Tensor& fallback) {
  return operation("ParseExample", {records, keys({}), "a", fallback},
                   {{"Nsparse", 0},
                    {"Ndense", 1},
                    {"sparse_types", DTypes{}},
                    {"dense_shapes", std::vector{shape}}})
      .outputs();
}

TEST(ParseExample, GivesSparseAndRaggedFeatures) {
  const auto parse = [](const Tensor& records) {
    return operation("ParseExampleV2", {records, keys({}), keys({"a"}), keys({}), keys({"a"})},
                     {{"num_sparse", 1},
                      {"sparse_types", DTypes{DType::int64}},
                      {"dense_shapes", std::vector<Shape>()},
                      {"ragged_value_types", DTypes{DType::int64}},
                      {"ragged_split_types", DTypes{DType::int32}}})
        .outputs();
  };
  const std::vector<Tensor> batch = parse(keys({example("5, 6"), "", example("7")}));
  EXPECT_TENSOR(batch[0], "int64[3,2] [0 0 0 1 2 0]");
  EXPECT_TENSOR(batch[1], "int64[3] [5 6 7]");
  EXPECT_TENSOR(batch[2], "int64[2] [3 2]");
  EXPECT_TENSOR(batch[3], "int64[3] [5 6 7]");
  EXPECT_TENSOR(batch[4], "int32[4] [0 2 2 3]");
  EXPECT_TENSOR(parse(Tensor::scalar(example("5, 6")))[0], "int64[2,1] [0 1]");
}

TEST(ParseExample, FillsAndPadsDenseFeatures) {
  const Tensor records = keys({example("5, 6"), ""});
  EXPECT_TENSOR(parse_dense(records, {2}, Tensor::of<int64_t>({1, 2}))[0], "int64[2,2] [5 6 1 2]");
  EXPECT_TENSOR(parse_dense(records, {kUnknownDim}, Tensor::scalar<int64_t>(9))[0],
                "int64[2,2] [5 6 9 9]");
}

TEST(ParseExample, RefusesRecordsThatDoNotFit) {
  const Tensor records = keys({example("5, 6"), ""});
  const Tensor required = Tensor::of(std::vector<int64_t>());
  EXPECT_FAILS(parse_dense(records, {2}, required), "'a' has no default, and example 1 lacks it");
  EXPECT_FAILS(parse_dense(records, {3}, required), "example 0 holds 2 values");
  EXPECT_FAILS(parse_dense(records, {2}, Tensor::of({1.0F, 2.0F})), "must be float32");
  EXPECT_FAILS(parse_dense(keys({"\n\x09"}), {2}, required), "does not parse");
}

TEST(ParseSequenceExample, PadsStepsAndCountsThem) {
  const std::string record =
      to_binary("Example", "feature_lists { feature_list { key: 'a' value { feature {" +
                               integers("1") + "} feature {" + integers("2") + "} } } }");
  const auto parse = [&](const Strings& may_be_absent) {
    return operation("ParseSequenceExample", {keys({record, ""}), keys({})},
                     {{"context_sparse_keys", Strings{}},
                      {"context_dense_keys", Strings{}},
                      {"feature_list_sparse_keys", Strings{"a"}},
                      {"feature_list_dense_keys", Strings{"a"}},
                      {"feature_list_dense_missing_assumed_empty", may_be_absent},
                      {"Nfeature_list_sparse", 1},
                      {"Nfeature_list_dense", 1},
                      {"feature_list_sparse_types", DTypes{DType::int64}},
                      {"feature_list_dense_types", DTypes{DType::int64}},
                      {"feature_list_dense_shapes", std::vector{Shape()}}})
        .outputs();
  };
  const std::vector<Tensor> results = parse({"a"});
  EXPECT_TENSOR(results[0], "int64[2,3] [0 0 0 0 1 0]");
  EXPECT_TENSOR(results[2], "int64[3] [2 2 1]");
  EXPECT_TENSOR(results[3], "int64[2,2] [1 2 0 0]");
  EXPECT_TENSOR(results[4], "int64[2] [2 0]");
  EXPECT_FAILS(parse({}), "the feature list 'a' is required");
}

TEST(ParseTensor, ReadsWhatSerializeTensorWrote) {
  const Tensor serialized = call("SerializeTensor", {counting({2, 2})});
  EXPECT_TENSOR(call("ParseTensor", {serialized}, {{"out_type", DType::int32}}),
                "int32[2,2] [0 1 2 3]");
  EXPECT_FAILS(call("ParseTensor", {serialized}, {{"out_type", DType::int64}}), "is int32[2,2]");
}

}  // namespace
}  // namespace rillet::testing
