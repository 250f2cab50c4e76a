// What a memory budget counts besides the buffers of tensors.
#include "api/tensor_checks.h"
#include "core/memory_budget.h"
#include "formats/test_files.h"
#include "rillet/fills.h"
#include "rillet/image_io.h"
#include "rillet/math.h"
#include "rillet/model.h"

namespace rillet::testing {
namespace {

class SmallBudget : public ::testing::Test {
 protected:
  static constexpr size_t kLimit = 1 << 20;

  /// A model whose result is the op's, and whose inputs are placeholders like the operands.
  Model model_of(const std::string& op, const std::vector<Tensor>& operands,
                 const std::string& attrs, size_t limit = kLimit) const {
    static const std::map<DType, std::string> names = {{DType::string, "STRING"},
                                                       {DType::int32, "INT32"},
                                                       {DType::float64, "DOUBLE"},
                                                       {DType::boolean, "BOOL"}};
    std::string nodes;
    std::vector<std::string> inputs;
    for (const Tensor& operand : operands) {
      inputs.push_back("x" + std::to_string(inputs.size()));
      nodes += node(inputs.back(), "Placeholder", {},
                    attr("dtype", "type: DT_" + names.at(operand.dtype())));
    }
    nodes += node("y", op, inputs, attrs) + "versions { producer: 27 }";
    return load(folder.write("g.pbtxt", nodes), {.max_memory = limit});
  }

  static Tensor result_of(const Model& model, const std::vector<Tensor>& operands) {
    NamedTensors feeds;
    for (size_t i = 0; i < operands.size(); ++i) feeds["x" + std::to_string(i)] = operands[i];
    return model.run({"y"}, feeds)[0];
  }

  void expect_refusal(const std::string& op, const std::vector<Tensor>& operands,
                      const std::string& attrs = "", size_t limit = kLimit) const {
    SCOPED_TRACE(op);
    EXPECT_FAILS(result_of(model_of(op, operands, attrs, limit), operands), "max_memory");
  }

  static Tensor letters(size_t count, const Shape& shape = {1}) {
    return Tensor::of({std::string(count, 'a')}, shape);
  }

  TemporaryFolder folder;
};

// Each of these would take ten gigabytes or more if it were counted only afterwards.
TEST_F(SmallBudget, RefusesStringsBeforeTheyMultiply) {
  constexpr int kMany = 10'000;
  const Tensor word = letters(1'000'000);
  const Tensor empties = zeros({kMany}, DType::string);
  const Tensor firsts = zeros({kMany}, DType::int32);
  const std::string separator = attr("separator", "s: '" + std::string(1'000'000, '-') + "'");
  expect_refusal("Tile", {word, Tensor::of({kMany})});
  expect_refusal("Fill", {Tensor::of({kMany}), reshape(word, {})});
  expect_refusal("GatherV2", {word, firsts, Tensor::scalar(0)});
  expect_refusal("PadV2", {letters(1), Tensor::of({0, kMany}, {1, 2}), reshape(word, {})});
  expect_refusal("Add", {word, empties});
  expect_refusal("ReduceJoin", {empties, Tensor::scalar(0)}, separator);
  expect_refusal("StringNGrams", {empties, Tensor::of({0, kMany})},
                 separator + attr("ngram_widths", "list { i: 2 }") + attr("pad_width", "i: 0") +
                     attr("left_pad", "s: ''") + attr("right_pad", "s: ''") +
                     attr("preserve_short_sequences", "b: false"));
  expect_refusal("RegexReplace", {letters(kMany), letters(1, {}), reshape(word, {})});
}

TEST_F(SmallBudget, CountsTheStringsOfEveryKernel) {
  expect_refusal("StringUpper", {letters(2 * kLimit)});
  expect_refusal("SerializeTensor", {letters(2 * kLimit)});
  expect_refusal("AsString", {zeros({1000}, DType::int32)}, attr("width", "i: 60000"));
  expect_refusal("StringSplit", {letters(100'000), letters(0, {})});
  expect_refusal("UnicodeDecode", {letters(100'000)}, attr("input_encoding", "s: 'UTF-8'"));
}

TEST_F(SmallBudget, GetsStringsBackWhenTheyAreReleased) {
  const std::vector<Tensor> operands = {letters(100'000), Tensor::of({6})};
  const Model model = model_of("Tile", operands, "");
  for (int turn = 0; turn < 5; ++turn) {
    const Tensor held = result_of(model, operands);
    EXPECT_EQ(held.values<std::string>()[5].size(), 100'000);
    EXPECT_FAILS(result_of(model, operands), "max_memory");
  }
}

TEST_F(SmallBudget, CountsWorkspaces) {
  expect_refusal("MatrixDeterminant", {eye(300, DType::float64)});
  // The pixels fit, but not with the coefficients that a progressive file needs.
  const Tensor image = zeros({700, 700, 1}, DType::uint8);
  const std::vector<Tensor> plain = {encode_jpeg(image)};
  EXPECT_EQ(result_of(model_of("DecodeJpeg", plain, ""), plain).shape(), image.shape());
  expect_refusal("DecodeJpeg", {encode_jpeg(image, {.progressive = true})});
}

TEST(MemoryCharge, FollowsItsOwner) {
  const auto budget = std::make_shared<MemoryBudget>(100);
  MemoryCharge kept(1000);  // There is no budget yet.
  const BudgetScope scope(budget);
  kept = MemoryCharge(60);
  EXPECT_FAILS(kept.add(41), "of which 60 are in use");
  kept.resize(10);
  EXPECT_FAILS(MemoryCharge(91), "of which 10 are in use");
  kept = {};
  EXPECT_NO_THROW(MemoryCharge(100));
}

}  // namespace
}  // namespace rillet::testing
