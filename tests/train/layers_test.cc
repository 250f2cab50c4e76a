#include "rillet/layers.h"

#include "api/numeric_checks.h"
#include "rillet/optimizers.h"
#include "rillet/variable_scope.h"

namespace rillet::testing {
namespace {

std::string names_of(const std::vector<Variable>& variables) {
  std::string names;
  for (const Variable& variable : variables) names += (names.empty() ? "" : " ") + variable.name();
  return names;
}

TEST(Initializers, GiveValuesAndOrthonormalMatrices) {
  EXPECT_NUMBERS(initializers::constant(Tensor::of({1, 2}))({2, 2}, DType::float32), {1, 2, 1, 2});
  const Tensor wide = initializers::orthogonal(2)({2, 5}, DType::float32);
  EXPECT_NUMBERS(matmul(wide, transpose(wide)), {4, 0, 0, 4});
}

TEST(Initializers, HaveTheirVariances) {
  set_random_seed(1);
  const auto variance_of = [](const Initializer& initializer) {
    return variance(initializer({5, 5, 20, 60}, DType::float64));  // The fans are 500 and 1500.
  };
  EXPECT_NUMBERS(variance_of(initializers::glorot_uniform()), {1e-3}, 3e-5);
  EXPECT_NUMBERS(variance_of(initializers::glorot_normal()), {1e-3}, 3e-5);
  EXPECT_NUMBERS(variance_of(initializers::he_uniform()), {4e-3}, 1e-4);
  EXPECT_NUMBERS(variance_of(initializers::he_normal()), {4e-3}, 1e-4);
  EXPECT_NUMBERS(variance_of(initializers::uniform(1, 4)), {0.75}, 0.02);
  EXPECT_NUMBERS(variance_of(initializers::normal(3, 2)), {4}, 0.15);
  EXPECT_NUMBERS(variance_of(initializers::truncated_normal(3, 1)), {0.774}, 0.03);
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

TEST(Layers, HaveDistinctNamesInAModel) {
  const Dense base(2, {.use_bias = false});
  base.build(DType::float32, {kUnknownDim, 2});
  const Sequential model({base, Residual(Dense(2, {.use_bias = false})), Dropout(0.5)});
  model(ones({1, 2}));
  EXPECT_EQ(names_of(model.variables()), "dense/kernel dense_1/kernel dropout/seed");
}

TEST(Layers, ResidualAddsItsShortcut) {
  EXPECT_NUMBERS(Residual(square)(3.0), {12});
  EXPECT_NUMBERS(Residual(square, negative)(3.0), {6});
}

TEST(Layers, WorkWithChannelsFirst) {
  const auto model_for = [](DataFormat format) {
    const ConvLayerOptions options = {
        .strides = 2,
        .data_format = format,
        .kernel_initializer = [](const Shape& shape, DType /*dtype*/) { return noise(shape); }};
    return Sequential(
        {Conv2DTranspose(4, 3, options), DepthwiseConv2D(2, 2, options), GlobalAvgPool(format)});
  };
  const Tensor x = noise({2, 3, 5, 2});
  EXPECT_NUMBERS(model_for(DataFormat::channels_first)(transpose(x, {0, 3, 1, 2})),
                 numbers(model_for(DataFormat::channels_last)(x)));
}

TEST(Layers, FrozenBatchNormalizationKeepsItsStatistics) {
  const Sequential model({BatchNormalization({.momentum = 0.5, .epsilon = 0})});
  const Tensor x = Tensor::of<float>({1, 7}, {2, 1});
  const auto train = [&](const Tensor& batch) { return model(batch, {.training = true}); };
  EXPECT_NUMBERS(run_in_graph(train, x, x.shape()), {-1, 1});
  model.set_trainable(false);
  EXPECT_NUMBERS(train(x), numbers((x - 2) / std::sqrt(5.0)));
  EXPECT_NUMBERS(model.variables()[2], {2});
  model.set_trainable(true);
  EXPECT_EQ(model.trainable_variables().size(), 2);
}

TEST(Layers, BatchNormalizationWithoutWeightsCanBeFrozen) {
  const Sequential model({BatchNormalization({.scale = false, .center = false})});
  model.build(DType::float32, {kUnknownDim, 1});
  model.set_trainable(false);
  model(Tensor::of<float>({1, 7}, {2, 1}), {.training = true});
  EXPECT_NUMBERS(model.variables()[0], {0});
}

TEST(Layers, DropoutResumesFromItsVariable) {
  const Dropout layer(0.25, {.shared_axes = {1}, .seed = 3});
  const auto train = function([&](const Tensor& x) { return layer(x, {.training = true}); });
  const Tensor x = ones({4000, 2});
  const Tensor first = train(x);
  EXPECT_NUMBERS(mean(first), {1}, 0.05);
  EXPECT_NUMBERS(max(variance(first, 1)), {0});
  const Tensor saved = layer.variables()[0];
  const std::vector<double> second = numbers(train(x));
  EXPECT_NE(second, numbers(first));
  layer.variables()[0].assign(saved);
  EXPECT_EQ(numbers(layer(x, {.training = true})), second);
  EXPECT_NUMBERS(min(layer(x)), {1});
}

TEST(Layers, EmbeddingHasASparseGradient) {
  const Embedding layer(3, 2, {.initializer = initializers::constant(counting({3, 2}))});
  const GradientTape tape;
  const Tensor rows = layer(Tensor::of<uint8_t>({2, 0}));
  EXPECT_NUMBERS(rows, {4, 5, 0, 1});
  EXPECT_TRUE(tape.gradient(rows, layer.variables()[0]).is_sparse());
  EXPECT_FAILS(layer(ones({1})), "needs integers");
}

TEST(Layers, ARecurrentLayerContinuesFromAStateForAnyLength) {
  const LSTM lstm(2);
  const Tensor x = noise({3, 4, 5});
  const std::vector<Tensor> halves = split(x, 2, 1);
  const std::vector<Tensor> state = lstm.run(halves[0]).state;
  const auto rest = [&](const Tensor& half) { return lstm.run(half, state).output; };
  EXPECT_NUMBERS(run_in_graph(rest, halves[1], {kUnknownDim, kUnknownDim, 5}), numbers(lstm(x)));
  EXPECT_NUMBERS(lstm.variables()[2], {0, 0, 1, 1, 0, 0, 0, 0});
  EXPECT_FAILS(lstm.run(x, {state[0]}), "a state of 2 tensors");
  EXPECT_FAILS(lstm(x, {.mask = ones({3, 4})}), "a mask of bool[3,4]");
}

TEST(Layers, AttentionDropsWeightsOnlyInTraining) {
  const MultiHeadAttention layer(2, 3, {.dropout = 0.5});
  const Tensor x = noise({2, 6, 3});
  EXPECT_EQ(numbers(layer(x)), numbers(layer(x)));
  EXPECT_NE(numbers(layer(x, {.training = true})), numbers(layer(x)));
}

TEST(VariableScopes, MakeAndReuseVariables) {
  const VariableStore store;
  EXPECT_FAILS(get_variable("w", {2}), "needs an enclosing VariableScope");
  const VariableScope outer(store, "model");
  const Variable w = get_variable("w", {2}, {.collections = {"decayed"}});
  EXPECT_FAILS(get_variable("w", {2}), "'model/w' exists already");
  const VariableScope again(store, {}, {.reuse = Reuse::yes});
  const VariableScope inner("model");
  EXPECT_TRUE(get_variable("w", {2}).is_same(w));
  EXPECT_FAILS(get_variable("w", {3}), "cannot be reused as float32[3]");
  EXPECT_FAILS(get_variable("v", {2}), "the valid names are: model/w");
  EXPECT_EQ(names_of(store.collection("decayed")), "model/w");
  EXPECT_TRUE(store.variables("mode").empty());
}

TEST(VariableScopes, ShareLayersAndAGlobalStep) {
  const VariableStore store;
  const VariableScope scope(store, "tower", {.reuse = Reuse::automatic});
  const auto tower = [] {
    return Sequential({Dense(2), Dense(1, {.use_bias = false})})(ones({1, 3}));
  };
  EXPECT_EQ(numbers(tower()), numbers(tower()));
  const GradientTape tape;
  SGD({}, {.step = store.global_step()}).minimize(tape, tower());
  EXPECT_NUMBERS(store.at("global_step"), {1});
  EXPECT_EQ(names_of(store.trainable_variables()),
            "tower/dense/kernel tower/dense/bias tower/dense_1/kernel");
}

TEST(Layers, RefuseInputsThatDoNotFit) {
  EXPECT_FAILS(Dense(0), "at least one output");
  EXPECT_FAILS(Dense(1)(counting({2, 2})), "needs a floating input, got int32");
  EXPECT_FAILS(run_in_graph([](const Tensor& x) { return Dense(1)(x); }, ones({2, 2})),
               "known size");
  EXPECT_FAILS(Conv2D(4, 1, {.groups = 2})(ones({1, 2, 2, 3})), "3 channels into 2 groups");
  EXPECT_FAILS(Conv1D(4, 1)(ones({1, 2})), "an input of rank 3");
  EXPECT_FAILS(Conv2DTranspose(1, 1, {.strides = 0}), "must be positive");
  EXPECT_FAILS(GRU(1)(ones({1, 2})), "needs [batch, time, features]");
  EXPECT_FAILS(Dropout(1), "must be in [0, 1)");
  EXPECT_FAILS(Dense(1).set_trainable(false), "no weights until");
}

}  // namespace
}  // namespace rillet::testing
