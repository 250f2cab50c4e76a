// A packed weight is held once, and is still there for whoever wants it.
#include <future>

#include "api/tensor_checks.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/test_files.h"
#include "graph/handles.h"
#include "graph/subgraph.h"
#include "rillet/rillet.h"
#include "runtime/shared_model.h"

namespace rillet::testing {
namespace {

constexpr int64_t kSide = 131;  // Large enough to evict, and no whole number of panels.

// Only evicted elements are made anew for each borrower.
bool is_evicted(const Tensor& weight) {
  const Array first = to_array(weight).borrow();
  return first.raw() != to_array(weight).borrow().raw();
}

class Weights : public ::testing::Test {
 protected:
  using Body = std::function<Tensor(const Tensor&)>;

  void SetUp() override {
    ASSERT_TRUE(same_bits(layer(x), expected));
    ASSERT_TRUE(is_evicted(w));
  }
  Model saved() const {
    save_model(folder.path("export"), {.inputs = {{"x", {DType::float32, {kUnknownDim, kSide}}}},
                                       .body = [&](const NamedTensors& inputs) {
                                         return NamedTensors{{"y", matmul(inputs.at("x"), w)}};
                                       }});
    return load(folder.path("export"));
  }

  TemporaryFolder folder;
  Variable w{whole_numbers({kSide, kSide})};
  TypedFunction<Body> layer{[&](const Tensor& input) { return matmul(input, w); }, {}};
  Tensor x = whole_numbers({3, kSide}, 1);
  Tensor original = whole_numbers({kSide, kSide});
  Tensor expected = matmul(x, original);
};

TEST_F(Weights, ComeBackWhenRead) {
  EXPECT_EQ(w.read().to_vector<float>(), original.to_vector<float>());
  EXPECT_FALSE(is_evicted(w));
  EXPECT_TRUE(same_bits(layer(x), expected));
}

TEST_F(Weights, ServeOtherShapesAndLayouts) {
  const Tensor tall = whole_numbers({50, kSide}, 2);
  EXPECT_TRUE(same_bits(layer(tall), matmul(tall, original)));
  const auto backward = function([&](const Tensor& input) { return matmul(input, transpose(w)); });
  EXPECT_TRUE(same_bits(backward(x), matmul(x, transpose(original))));
  EXPECT_TRUE(is_evicted(w));
}

TEST_F(Weights, AreUpdatedInPlaceOrBesideASnapshot) {
  w.assign_add(original);
  EXPECT_TRUE(same_bits(layer(x), expected * 2));
  EXPECT_FALSE(is_evicted(w));

  const auto again = function([&](const Tensor& input) { return matmul(input, w); });
  w.assign(whole_numbers({kSide, kSide}));
  again(x);
  const Tensor snapshot = w.read();
  EXPECT_TRUE(is_evicted(snapshot));
  w.assign_add(original);
  EXPECT_TRUE(same_bits(snapshot, original));
  EXPECT_TRUE(same_bits(again(x), expected * 2));
}

TEST_F(Weights, AreEvictedIfALoopReadsThemToo) {
  const Variable shared(whole_numbers({kSide, kSide}));
  const auto repeated = [&](const Tensor& weight, const Tensor& input) {
    const auto step = [&](const Tensor& y) { return sign(matmul(y, weight)); };
    return while_loop(
        [](const std::vector<Tensor>& state) { return state[0] < 9; },
        [&](const std::vector<Tensor>& state) { return std::vector{state[0] + 1, step(state[1])}; },
        std::vector{Tensor::scalar(0), step(input)})[1];
  };
  const auto traced = function([&](const Tensor& input) { return repeated(shared, input); });
  EXPECT_TRUE(same_bits(traced(x), repeated(original, x)));
  EXPECT_TRUE(is_evicted(shared));
}

TEST_F(Weights, StayEvictedThroughASave) {
  const Model model = saved();
  EXPECT_TRUE(is_evicted(w));
  EXPECT_TRUE(same_bits(model({{"x", x}}).at("y"), expected));
  EXPECT_TRUE(is_evicted(model.variables().at(0)));
  EXPECT_TRUE(same_bits(model.variables().at(0), original));
}

TEST_F(Weights, AreEvictedFromAFrozenGraphToo) {
  const Model frozen = saved().variables_to_constants();
  save_graph(folder.path("frozen.pb"), frozen.graph());
  const Model model = load(folder.path("frozen.pb"));
  const Signature& names = frozen.signature("serving_default");
  EXPECT_TRUE(same_bits(
      model.run({names.outputs.at("y").tensor}, {{names.inputs.at("x").tensor, x}})[0], expected));
  int evicted = 0;
  for (const Operation& node : model.graph().operations()) {
    if (node.op() != "Const" || !is_evicted(node.attrs().find("value")->as_tensor())) continue;
    EXPECT_TRUE(same_bits(model.session().run({node.output(0)})[0], original));
    ++evicted;
  }
  EXPECT_EQ(evicted, 1);
}

TEST_F(Weights, SurviveInAFunctionThatIsImportedTwice) {
  const std::string content(kSide * kSide * sizeof(float), 'A');
  const std::string fields = fmt::format(
      "tensor_shape {{ dim {{ size: {} }} }} tensor_content: '{}'", kSide * kSide, content);
  const auto definition = std::make_shared<proto::GraphDef>();
  ASSERT_TRUE(definition->ParseFromString(to_binary(
      "GraphDef", "library { function { signature { name: 'f' output_arg { name: 'y' } } " +
                      node("w", "Const", {}, constant_attrs("DT_FLOAT", fields), "node_def") +
                      " ret { key: 'y' value: 'w:output:0' } } }")));
  formats::FunctionFinder find;
  formats::import_graph(definition, &find);
  for (int turn = 0; turn < 2; ++turn) {
    const Array weight = find("f")->body().outputs.at(0).info().constant;
    EXPECT_TRUE(identical(weight, Array::wrap(weight.type(), content.data())));
    EXPECT_LT(definition->ByteSizeLong(), content.size());
  }
}

TEST_F(Weights, AreRecoveredWhileOtherThreadsUseThem) {
  std::vector<std::future<bool>> checks;
  for (int64_t rows = 1; rows <= 6; ++rows) {
    checks.push_back(std::async(std::launch::async, [&, rows] {
      const Tensor input = whole_numbers({rows, kSide}, 3);
      return same_bits(layer(input), matmul(input, w.read())) && same_bits(w, original);
    }));
  }
  for (std::future<bool>& check : checks) EXPECT_TRUE(check.get());
}

// Whether `use` evicts a weight. Both the weight and the result must be right.
bool evicts(const Shape& input, const Shape& shape,
            const std::function<Tensor(const Tensor& x, const Tensor& w)>& use,
            DType dtype = DType::float32) {
  const Variable weight(cast(whole_numbers(shape, 0), dtype));
  const Tensor x = cast(whole_numbers(input, 1), dtype);
  const Tensor result = function([&](const Tensor& given) { return use(given, weight); })(x);
  EXPECT_TRUE(same_bits(result, use(x, cast(whole_numbers(shape, 0), dtype))));
  EXPECT_TRUE(same_bits(weight, cast(whole_numbers(shape, 0), dtype)));
  return is_evicted(weight);
}

TEST(WeightLayouts, AreTheOnlyCopyIfTheyHoldEveryElement) {
  const Shape square = {kSide, kSide};
  const auto product = [](const Tensor& x, const Tensor& w) { return matmul(x, w); };
  EXPECT_TRUE(evicts({2, kSide}, square, product, DType::float64));
  EXPECT_TRUE(evicts({3, 2, 70}, {3, 70, 90}, product));
  EXPECT_TRUE(evicts({2, kSide}, square, [](const Tensor& x, const Tensor& w) {
    return matmul(x, transpose(w)) * whole_numbers({kSide}) + 1;
  }));
  EXPECT_TRUE(evicts({1, 9, 9, 40}, {5, 5, 20, 50}, [](const Tensor& x, const Tensor& w) {
    return call("Conv2D", {x, w}, {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
  }));
}

// The larger tables are given back to the system while they are packed.
TEST(WeightLayouts, ServeLookupsInATableToo) {
  const auto tied = [](const Tensor& x, const Tensor& table) {
    const DType wide = table.dtype() == DType::uint8 ? DType::int32 : DType::float32;
    const Tensor words = cast(abs(sum(cast(x, DType::int32), 1)), DType::int32) * 7;
    return matmul(cast(gather(table, words), wide), transpose(cast(table, wide)));
  };
  for (const DType dtype : {DType::float32, DType::uint8}) {
    for (const int64_t rows : {2'001, dtype == DType::uint8 ? 50'001 : 13'001})
      EXPECT_TRUE(evicts({3, 1}, {rows, kSide}, tied, dtype)) << rows;
  }
}

TEST(WeightLayouts, AreNotIfTheyLoseSomeOrTheOriginalIsRead) {
  const Shape square = {kSide, kSide};
  EXPECT_FALSE(evicts({2, kSide - 1}, square, [](const Tensor& x, const Tensor& w) {
    return matmul(x, call("Slice", {w, {1, 0}, {-1, -1}}));
  }));
  EXPECT_FALSE(
      evicts(square, square, [](const Tensor& x, const Tensor& w) { return matmul(x, abs(w)); }));
  EXPECT_FALSE(evicts(square, square,
                      [](const Tensor& x, const Tensor& w) { return matmul(x, w) + w * x; }));
}

}  // namespace
}  // namespace rillet::testing
