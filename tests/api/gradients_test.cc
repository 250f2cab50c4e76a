#include "rillet/gradients.h"

#include "api/tensor_checks.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

using Tensors = std::vector<Tensor>;

TEST(Gradients, NestToAnyOrder) {
  const auto quartic = [](const Tensor& x) { return x * x * x * x; };
  EXPECT_EQ(grad(grad(grad(quartic)))(2.0).item<float>(), 48);
  const auto compiled = function([&](const Tensor& x) { return grad(grad(quartic))(x); });
  EXPECT_EQ(compiled(2.0).item<float>(), 48);
  EXPECT_EQ(grad(compiled)(3.0).item<float>(), 72);
}

TEST(Gradients, ReportAnUnconnectedInputOrGiveZeros) {
  const Tensor x = ones({2});
  GradientTape tape;
  tape.watch(x);
  const Tensor y = stop_gradient(x) * 2;
  EXPECT_FALSE(tape.gradient(y, x).connected());
  EXPECT_FAILS(tape.gradient(y, x).dense(), "does not depend on this input");
  EXPECT_TENSOR(tape.gradient(y, x, {.zeros_if_unconnected = true}), "float32[2] [0. 0.]");
}

TEST(Gradients, OnAGraphTakeUpstreamValuesAndStops) {
  const Graph graph;
  const GraphScope scope(graph);
  const Tensor x = placeholder(DType::float32);
  const Tensor doubled = x * 2;
  const Tensor y = doubled + x;
  const Tensor whole = gradients({y}, {x}, {.upstream = {constant(10.0)}})[0];
  const Tensor partial = gradients({y}, {x}, {.stop_at = {doubled}})[0];
  const Tensors values = Session(graph).run({whole, partial}, {{x, Tensor::scalar(1.0F)}});
  EXPECT_EQ(values[0].item<float>(), 30);
  EXPECT_EQ(values[1].item<float>(), 1);
}

TEST(Gradients, ATapeWatchesTrainableVariablesAlsoInsideFunctions) {
  const Variable trained(3.0);
  const Variable frozen(5.0, {.trainable = false});
  const auto product = function([&] { return trained * trained * frozen; });
  const GradientTape tape;
  const Tensor y = product();
  ASSERT_EQ(tape.watched_variables().size(), 1);
  EXPECT_TRUE(tape.watched_variables()[0].is_same(trained));
  EXPECT_EQ(tape.gradient(y, trained).dense().item<float>(), 30);
  EXPECT_FALSE(tape.gradient(y, frozen).connected());
}

TEST(Gradients, AGatherFromAVariableIsSparse) {
  const Variable table(ones({4, 1}));
  const GradientTape tape;
  const Tensor y = sum(embedding_lookup(table, {2, 2})) + sum(gather(table, {0}));
  const Gradient gradient = tape.gradient(y, table);
  EXPECT_TRUE(gradient.is_sparse());
  EXPECT_TENSOR(gradient.dense(), "float32[4,1] [1. 0. 2. 0.]");
}

TEST(Gradients, JacobianHasARowForEachElement) {
  const auto f = [](const Tensor& x) { return x * x[0]; };
  EXPECT_TENSOR(jacobian(f)(Tensor::of({2.0F, 3.0F})), "float32[2,2] [4. 0. 3. 2.]");
}

TEST(Gradients, ACustomRuleSurvivesTracing) {
  const auto rounded = [](const Tensor& x) {
    return custom_gradient(round(x), {x},
                           [&](const Tensor& g) { return std::vector<Gradient>{g * x}; });
  };
  EXPECT_EQ(grad(rounded)(2.5).item<float>(), 2.5);
  const auto compiled = function(rounded);
  EXPECT_EQ(compiled(2.5).item<float>(), 2);
  EXPECT_EQ(function([&](const Tensor& x) { return grad(compiled)(x); })(1.5).item<float>(), 1.5);
}

TEST(GradientCheck, FindsAWrongRule) {
  const auto wrong = [](const Tensors& x) {
    return Tensors{custom_gradient(sin(x[0]), {x[0]},
                                   [](const Tensor& g) { return std::vector<Gradient>{g}; })};
  };
  const Tensors at = {Tensor::of({0.0, 1.0})};
  EXPECT_THAT(check_gradients(wrong, at).mismatch,
              ::testing::StartsWith("order 1, input 0, element 1"));
  EXPECT_TRUE(
      check_gradients([](const Tensors& x) { return Tensors{sin(x[0])}; }, at, {.order = 3}));
}

Tensor slope_by_rule(const Tensor& x, const std::function<Tensor(const Tensor&)>& rule) {
  GradientTape tape;
  tape.watch(x);
  const Tensor y = custom_gradient(
      x * 2, {x}, [&](const Tensor& upstream) { return std::vector<Gradient>{rule(upstream)}; });
  return tape.gradients({y}, {x})[0].dense();
}

TEST(CustomGradient, MustHaveTheTypeOfItsInput) {
  const Tensor x = Tensor::of({1.0F, 2.0F});
  EXPECT_FAILS(slope_by_rule(x, [](const Tensor& dy) { return sum(dy); }),
               "its input float32[2], got float32[]");
  EXPECT_FAILS(slope_by_rule(x, [](const Tensor& dy) { return cast(dy, DType::float64); }),
               "its input float32[2], got float64[2]");
}

TEST(CustomGradient, IsCheckedByTheRunWhereShapesAreUnknown) {
  const Graph graph;
  {
    const GraphScope scope(graph);
    const Tensor x = placeholder(DType::float32, {kUnknownDim}, "x");
    named(slope_by_rule(
              x, [](const Tensor& dy) { return tile(sum(dy, 0, {.keep_dims = true}), {2}); }),
          "slope");
  }
  const Session session(graph);
  EXPECT_TENSOR(session.run({"slope"}, {{"x", ones({2})}})[0], "float32[2] [2. 2.]");
  EXPECT_FAILS(session.run({"slope"}, {{"x", ones({3})}}), "its input float32[3], got float32[2]");
}

}  // namespace
}  // namespace rillet::testing
