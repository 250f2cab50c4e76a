// The layers give the results and gradients of Keras, for the same weights.
#include "api/numeric_checks.h"
#include "rillet/layers.h"

namespace rillet::testing {
namespace {

struct Case {
  const char* name;
  std::function<Layer()> make;
  Shape input;
  /// The shapes of the variables and of the result.
  std::string shapes;
  /// The `probe` of the result, of the input's gradient, of the weights' and of the other
  /// variables.
  std::vector<double> probes;
  CallOptions options = {};
};

/// Irregular values that are easy to make in any language.
Tensor wave(const Shape& shape, double phase) {
  return cast(0.5 * sin(cast(square(counting(shape)) % 23, DType::float64) + phase),
              DType::float32);
}

/// One number that depends on every element and on its place.
Tensor probe(const Tensor& x, const Shape& shape) { return sum(x * wave(shape, 0.5)); }

struct CrossAttention : Layer::Definition {
  CrossAttention() { add_layer(attention); }

  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    const Tensor batch = range(dim_of(x, 0));
    return attention.attend(x, gather(wave({2, 3, 2}, 4), batch),
                            gather(wave({2, 3, 6}, 3), batch));
  }

  MultiHeadAttention attention{2, 5};
};

// The shapes and the probes are those of Keras 3.16 on TensorFlow 2.19.
std::vector<Case> cases() {
  const CallOptions masked = {
      .mask = cast(Tensor::of({1, 0, 1, 1, 0, 1, 1, 0}, {2, 4}), DType::boolean)};
  return {
      {"Dense",
       [] { return Dense(5, {.activation = tanh}); },
       {2, 3, 4},
       "[4,5] [5] -> [2,3,5]",
       {-1.03224, 0.18144, 0.49564, 0}},
      {"Conv1D",
       [] { return Conv1D(6, 3, {.padding = Padding::same, .dilations = 2, .groups = 2}); },
       {2, 7, 4},
       "[3,2,6] [6] -> [2,7,6]",
       {-0.46174, 0.0074, 0.3862, 0}},
      {"Conv2D",
       [] { return Conv2D(4, {3, 2}, {.strides = 2, .padding = Padding::same}); },
       {2, 6, 5, 3},
       "[3,2,3,4] [4] -> [2,3,3,4]",
       {4.30846, -0.02827, 4.78214, 0}},
      {"Conv3D",
       [] { return Conv3D(3, 2, {.strides = {2, 1, 1}, .use_bias = false}); },
       {2, 4, 3, 4, 2},
       "[2,2,2,2,3] -> [2,2,2,3,3]",
       {-0.5893, -0.3583, 2.36409, 0}},
      {"DepthwiseConv2D",
       [] { return DepthwiseConv2D(2, 3, {.strides = 2}); },
       {2, 5, 5, 3},
       "[3,3,3,2] [6] -> [2,2,2,6]",
       {1.882, 0.65516, 5.11454, 0}},
      {"Conv1DTranspose",
       [] { return Conv1DTranspose(3, 2, {.strides = 3}); },
       {2, 4, 2},
       "[2,3,2] [3] -> [2,12,3]",
       {-0.95765, -0.20892, -0.93351, 0}},
      {"Conv2DTranspose",
       [] { return Conv2DTranspose(3, 3, {.strides = 2, .padding = Padding::same}); },
       {2, 3, 4, 2},
       "[3,3,3,2] [3] -> [2,6,8,3]",
       {-2.73341, -0.14552, 1.6667, 0}},
      {"Conv3DTranspose",
       [] { return Conv3DTranspose(3, 3, {.strides = {2, 1, 2}}); },
       {2, 2, 3, 2, 2},
       "[3,3,3,3,2] [3] -> [2,5,5,5,3]",
       {11.6335, 0.30013, 15.7083, 0}},
      {"Pool1D",
       [] {
         return Sequential({AvgPool1D(3, {.strides = 2, .padding = Padding::same}), MaxPool1D(2),
                            GlobalMaxPool()});
       },
       {2, 9, 2},
       "-> [2,2]",
       {0.00921, 0.03356, 0, 0}},
      {"Pool3D",
       [] { return Sequential({AvgPool3D({2, 2, 1}), MaxPool3D({1, 2, 2}), GlobalAvgPool()}); },
       {2, 4, 5, 4, 2},
       "-> [2,2]",
       {0.18185, 0.03728, 0, 0}},
      {"BatchNorm",
       [] { return BatchNormalization(); },
       {4, 3, 2},
       "[2] [2] [2] [2] -> [4,3,2]",
       {3.89646, 1.34461, 3.57706, 0.97527}},
      {"BatchNormInTraining",
       [] { return BatchNormalization({.axis = 1, .momentum = 0.8}); },
       {4, 3, 2},
       "[3] [3] [3] [3] -> [4,3,2]",
       {0.62699, 0.07055, -1.07674, -0.39476},
       {.training = true}},
      {"LayerNorm",
       [] { return LayerNormalization(); },
       {2, 3, 4},
       "[4] [4] -> [2,3,4]",
       {-0.03061, 0.01346, 0.07881, 0}},
      {"LayerNormOverAxes",
       [] { return LayerNormalization({.axes = {1, 3}, .center = false}); },
       {2, 3, 2, 4},
       "[3,4] -> [2,3,2,4]",
       {1.85471, 0.1428, 1.58351, 0}},
      {"LSTM",
       [] { return LSTM(5); },
       {2, 4, 3},
       "[3,20] [5,20] [20] -> [2,5]",
       {-0.16477, -0.0086, 0.11961, 0}},
      {"MaskedLSTM",
       [] { return LSTM(5, {.return_sequences = true}); },
       {2, 4, 3},
       "[3,20] [5,20] [20] -> [2,4,5]",
       {0.02565, 0.09675, 0.46314, 0},
       masked},
      {"GRU",
       [] { return GRU(5, {.return_sequences = true}); },
       {2, 4, 3},
       "[3,15] [5,15] [2,15] -> [2,4,5]",
       {-0.40258, 0.0123, 1.13716, 0}},
      {"MaskedGRU",
       [] { return GRU(5, {.reverse = true, .use_bias = false}); },
       {2, 4, 3},
       "[3,15] [5,15] -> [2,5]",
       {-0.76511, -0.11459, -0.64596, 0},
       masked},
      {"Bidirectional",
       [] {
         return Parallel({GRU(2, {.return_sequences = true}),
                          GRU(2, {.return_sequences = true, .reverse = true})});
       },
       {2, 4, 3},
       "[3,6] [2,6] [2,6] [3,6] [2,6] [2,6] -> [2,4,4]",
       {0.00249, 0.17626, -0.74942, 0}},
      {"Attention",
       [] { return MultiHeadAttention(2, 5); },
       {2, 4, 3},
       "[3,2,5] [2,5] [3,2,5] [2,5] [3,2,5] [2,5] [2,5,3] [3] -> [2,4,3]",
       {0.09306, 0.14093, -1.0344, 0}},
      {"CausalAttention",
       [] { return MultiHeadAttention(2, 5, {.value_size = 4, .output_size = 6, .causal = true}); },
       {2, 4, 3},
       "[3,2,5] [2,5] [3,2,5] [2,5] [3,2,4] [2,4] [2,4,6] [6] -> [2,4,6]",
       {-4.90913, -0.55028, -2.8015, 0}},
      {"MaskedAttention",
       [] { return MultiHeadAttention(2, 5, {.use_bias = false}); },
       {2, 4, 3},
       "[3,2,5] [3,2,5] [3,2,5] [2,5,3] -> [2,4,3]",
       {-1.06175, -0.57369, 0.19022, 0},
       masked},
      {"CrossAttention",
       [] { return Layer(std::make_shared<CrossAttention>()); },
       {2, 4, 3},
       "[3,2,5] [2,5] [2,2,5] [2,5] [6,2,5] [2,5] [2,5,3] [3] -> [2,4,3]",
       {-0.0341, -0.01527, -0.16961, 0}},
  };
}

class KerasLayers : public ::testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    layer_.build(DType::float32, any_batch_);
    int phase = 0;
    std::string shapes;
    for (const Variable& variable : layer_.variables()) {
      variable.assign(wave(variable.shape(), ++phase) + (variable.trainable() ? 0 : 1));
      shapes += to_string(variable.shape()) + " ";
    }
    output_ = layer_(x_).shape();
    ASSERT_EQ(shapes + "-> " + to_string(output_), GetParam().shapes);
  }

  void expect_probes(const std::function<Tensor(const Tensor&)>& run) const {
    const Tensor of_call = run(x_);
    Tensor of_state = zeros({1});
    for (const Variable& variable : layer_.variables()) {
      if (!variable.trainable()) of_state += probe(variable, variable.shape());
    }
    EXPECT_NUMBERS(concat({of_call, of_state}, 0), GetParam().probes, 2e-4);
  }

  Tensor differentiate(const Tensor& x) const {
    GradientTape tape;
    tape.watch(x);
    const Tensor result = probe(layer_(x, GetParam().options), output_);
    Tensor of_weights = zeros_like(result);
    for (const Variable& weight : layer_.trainable_variables())
      of_weights += probe(tape.gradient(result, weight), weight.shape());
    return stack({result, probe(tape.gradient(result, x), x_.shape()), of_weights});
  }

  const Layer layer_ = GetParam().make();
  const Tensor x_ = 4 * wave(GetParam().input, 0);
  const Shape any_batch_ = Shape{kUnknownDim}.concat(x_.shape().slice(1, x_.rank()));
  Shape output_;
};

TEST_P(KerasLayers, MatchEagerly) {
  expect_probes([&](const Tensor& x) { return differentiate(x); });
}

TEST_P(KerasLayers, MatchInATracedFunction) {
  expect_probes(function([&](const Tensor& x) { return differentiate(x); }));
}

TEST_P(KerasLayers, MatchInAGraphWithAnUnknownBatch) {
  expect_probes([&](const Tensor& x) {
    return run_in_graph([&](const Tensor& input) { return differentiate(input); }, x, any_batch_);
  });
}

INSTANTIATE_TEST_SUITE_P(All, KerasLayers, ::testing::ValuesIn(cases()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace rillet::testing
