#include "rillet/layers.h"

#include "api/numeric_checks.h"

namespace rillet::testing {
namespace {

TEST(Initializers, HaveTheirVariances) {
  set_random_seed(1);
  const auto variance_of = [](const Initializer& initializer) {
    return variance(initializer({5, 5, 20, 60}, DType::float64));  // The fans are 500 and 1500.
  };
  EXPECT_NUMBERS(variance_of(initializers::glorot_uniform()), {1e-3}, 3e-5);
  EXPECT_NUMBERS(variance_of(initializers::glorot_normal()), {1e-3}, 3e-5);
  EXPECT_NUMBERS(variance_of(initializers::he_uniform()), {4e-3}, 1e-4);
  EXPECT_NUMBERS(variance_of(initializers::he_normal()), {4e-3}, 1e-4);
  set_random_seed(std::nullopt);
}

TEST(Layers, DenseMakesItsVariablesOnTheFirstCall) {
  const Dense dense(2, {.activation = relu,
                        .kernel_initializer = initializers::ones(),
                        .bias_initializer = initializers::constant(-4),
                        .name = "head"});
  EXPECT_TRUE(dense.variables().empty());
  EXPECT_NUMBERS(dense(cast(counting({2, 1, 3}), DType::float64)), {0, 0, 8, 8});
  ASSERT_EQ(dense.variables().size(), 2);
  EXPECT_EQ(dense.variables()[0].name(), "head/kernel");
  EXPECT_EQ(dense.variables()[0].shape(), Shape({3, 2}));
  EXPECT_EQ(dense.variables()[1].dtype(), DType::float64);
}

TEST(Layers, TracedAndEagerCallsShareVariables) {
  const Dense dense(3);
  const auto traced = function([&](const Tensor& x) { return dense(x); });
  const std::vector<double> first = numbers(traced(ones({1, 2})));
  EXPECT_NUMBERS(traced(ones({1, 2})), first);
  EXPECT_NUMBERS(dense(ones({1, 2})), first);
}

TEST(Layers, SequentialBuildsWithAnUnknownBatch) {
  const Sequential model({Conv2D(4, 3, {.padding = Padding::same, .groups = 2, .use_bias = false}),
                          relu, MaxPool2D(2), AvgPool2D({2, 1}), Flatten(), Dense(5)});
  const auto apply = [&](const Tensor& x) { return model(x); };
  EXPECT_EQ(run_in_graph(apply, ones({3, 8, 6, 2}), {kUnknownDim, 8, 6, 2}).shape(), Shape({3, 5}));
  ASSERT_EQ(model.variables().size(), 3);
  EXPECT_EQ(model.variables()[0].shape(), Shape({3, 3, 1, 4}));
  EXPECT_EQ(model.layers()[5].variables()[0].shape(), Shape({24, 5}));
}

TEST(Layers, ASharedLayerCountsOnceAndCanBeFrozen) {
  const Dense shared(2);
  const Sequential model({shared, shared});
  model(ones({1, 2}));
  EXPECT_EQ(model.variables().size(), 2);
  shared.variables()[0].set_trainable(false);
  EXPECT_EQ(model.trainable_variables().size(), 1);
}

TEST(Layers, ADefinitionIsToldAboutTraining) {
  struct DoubleInTraining : Layer::Definition {
    Tensor call(const Tensor& x, const CallOptions& options) const override {
      return options.training ? 2 * x : x;
    }
  };
  const Sequential model({Layer(std::make_shared<DoubleInTraining>())});
  EXPECT_NUMBERS(model(1.5), {1.5});
  EXPECT_NUMBERS(model(1.5, {.training = true}), {3});
}

TEST(Layers, RefuseInputsThatDoNotFit) {
  EXPECT_FAILS(Dense(0), "at least one output");
  EXPECT_FAILS(Dense(1)(counting({2, 2})), "needs a floating input, got int32");
  EXPECT_FAILS(run_in_graph([](const Tensor& x) { return Dense(1)(x); }, ones({2, 2})),
               "known size");
  EXPECT_FAILS(Conv2D(4, 1, {.groups = 2})(ones({1, 2, 2, 3})), "3 channels into 2 groups");
}

}  // namespace
}  // namespace rillet::testing
