#include "rillet/optimizers.h"

#include "api/numeric_checks.h"
#include "api/tensor_checks.h"
#include "rillet/control_flow.h"
#include "rillet/named_tensors.h"
#include "rillet/nn.h"

namespace rillet::testing {
namespace {

struct Recipe {
  const char* name;
  std::function<Optimizer()> make;
  /// `Problem::values` after its three batches.
  std::vector<double> expected;
};

// The values are those of Keras 3.16 on TensorFlow 2.19, given gradients whose repeated rows had
// been summed.
std::vector<Recipe> recipes() {
  const auto decay = schedules::exponential_decay(0.1, 2, 0.5);
  return {
      {"Sgd",
       [] { return SGD({.learning_rate = 0.05}); },
       {0.659124, -5.573149, 0.800000, 1.620000, 2.430000}},
      {"Momentum",
       [] { return SGD({.learning_rate = 0.02, .momentum = 0.9}); },
       {0.695038, -3.678488, 0.783200, 1.771200, 2.563920}},
      {"Nesterov",
       [] { return SGD({.learning_rate = 0.02, .momentum = 0.9, .nesterov = true}); },
       {0.602252, -5.076399, 0.724880, 1.642752, 2.384035}},
      {"Adam",
       [] { return Adam({.learning_rate = 0.1}); },
       {0.704156, -2.300492, 0.781200, 1.839841, 2.751473}},
      {"AmsGrad",
       [] { return Adam({.learning_rate = 0.3, .beta2 = 0.5, .amsgrad = true}); },
       {0.220771, -2.858179, 0.407338, 1.576412, 2.284034}},
      {"AdamW",
       [] { return AdamW({.learning_rate = 0.1, .weight_decay = 0.2}); },
       {0.652644, -2.176820, 0.727692, 1.723785, 2.580594}},
      {"Adagrad",
       [] { return Adagrad({.learning_rate = 0.1}); },
       {0.790032, -2.236192, 0.900311, 1.831543, 2.830684}},
      {"Adadelta",
       [] { return Adadelta({.learning_rate = 1, .epsilon = 1e-3}); },
       {0.642077, -2.460302, 0.858667, 1.720743, 2.718805}},
      {"RmsProp",
       [] { return RMSProp({.learning_rate = 0.05}); },
       {0.676878, -2.387279, 0.841886, 1.731754, 2.727258}},
      {"CenteredRmsProp",
       [] { return RMSProp({.learning_rate = 0.05, .momentum = 0.5, .centered = true}); },
       {0.489511, -2.626556, 0.708333, 1.627951, 2.583689}},
      {"ClipValue",
       [] { return SGD({.learning_rate = 0.05}, {.clip_value = 3.5}); },
       {0.659124, -2.525000, 0.825000, 1.650000, 2.650000}},
      {"ClipNorm",
       [] { return SGD({.learning_rate = 0.05}, {.clip_norm = 5}); },
       {0.864014, -2.736699, 0.861325, 1.664536, 2.581869}},
      {"GlobalClipNorm",
       [] { return SGD({.learning_rate = 0.05}, {.global_clip_norm = 5}); },
       {0.872386, -2.678216, 0.930157, 1.885328, 2.820699}},
      {"Scheduled",
       [=] { return AdamW({.learning_rate = decay}); },
       {0.780473, -2.219147, 0.825898, 1.902739, 2.809253}},
  };
}

/// One variable with a dense gradient, and one with a sparse gradient.
struct Problem {
  Tensor loss(const Tensor& rows) const {
    return sum(pow(dense, 3)) + sum(square(embedding_lookup(table, rows)));
  }
  void step(const Tensor& rows) const {
    const GradientTape tape;
    optimizer.minimize(tape, loss(rows), {dense, table});
  }
  Tensor values() const { return concat({dense, reshape(table, {-1})}, 0); }

  Optimizer optimizer;
  Variable dense{Tensor::of<float>({1, -2})};
  Variable table{Tensor::of<float>({1, 2, 3}, {3, 1})};
  std::vector<Tensor> batches = {Tensor::of({0, 2, 0}), Tensor::of({1}), Tensor::of({2, 1})};
};

class Optimizers : public ::testing::TestWithParam<Recipe> {
 protected:
  void expect_the_steps_of_keras(const std::function<void(const Tensor& rows)>& step) const {
    for (const Tensor& rows : problem_.batches) step(rows);
    EXPECT_NUMBERS(problem_.values(), GetParam().expected);
    EXPECT_NUMBERS(problem_.optimizer.step(), {3});
  }

  const Problem problem_{GetParam().make()};
};

TEST_P(Optimizers, StepEagerly) {
  expect_the_steps_of_keras([&](const Tensor& rows) { problem_.step(rows); });
}

TEST_P(Optimizers, StepInATracedFunction) {
  expect_the_steps_of_keras(function([&](const Tensor& rows) { problem_.step(rows); }));
}

TEST_P(Optimizers, StepInAGraph) {
  const Graph graph;
  const auto [input, update] = [&] {
    const GraphScope scope(graph);
    const Tensor rows = placeholder(DType::int32, {kUnknownDim});
    const std::vector<Variable> variables = {problem_.dense, problem_.table};
    return std::pair(rows, problem_.optimizer.apply_gradients(
                               gradients({problem_.loss(rows)}, variables), variables));
  }();
  expect_the_steps_of_keras([step = Session(graph).callable({}, {input}, {update})](
                                const Tensor& rows) { step({rows}); });
}

TEST_P(Optimizers, ResumeFromTheirVariablesBitForBit) {
  problem_.step(problem_.batches[0]);
  const Problem resumed{GetParam().make(), Variable(problem_.dense.read()),
                        Variable(problem_.table.read())};
  resumed.optimizer.build({resumed.dense, resumed.table});
  NamedTensors saved;
  for (const Variable& state : problem_.optimizer.variables()) saved[state.name()] = state;
  ASSERT_EQ(saved.size(), resumed.optimizer.variables().size());
  for (const Variable& state : resumed.optimizer.variables()) state.assign(saved.at(state.name()));

  problem_.step(problem_.batches[2]);
  resumed.step(problem_.batches[2]);
  EXPECT_EQ(numbers(resumed.values()), numbers(problem_.values()));
}

INSTANTIATE_TEST_SUITE_P(All, Optimizers, ::testing::ValuesIn(recipes()),
                         [](const auto& test) { return test.param.name; });

TEST(Optimizer, FollowsAScheduleAndSkipsWhatItCannotTrain) {
  struct Descent : Optimizer::Definition {
    Operation apply(const Update& update) const override {
      return update.variable.assign_sub(update.learning_rate * update.gradient);
    }
  };
  const Optimizer descent(std::make_shared<Descent>(), [](const Tensor& step) { return step + 1; });
  const Variable moving(0.0);
  const Variable unconnected(0.0);
  const Variable frozen(0.0, {.trainable = false});
  const Tensor one = Tensor::scalar(1.0F);
  for (int i = 0; i < 3; ++i)
    descent.apply_gradients({one, {}, one}, {moving, unconnected, frozen});
  EXPECT_NUMBERS(stack({moving, unconnected, frozen}), {-6, 0, 0});
  EXPECT_NUMBERS(descent.learning_rate(), {4});
  EXPECT_FAILS(descent.apply_gradients({one}, {frozen}), "none of the 1 variables");
  EXPECT_FAILS(descent.apply_gradients({one}, {moving, frozen}), "one gradient for each");
  EXPECT_FAILS(descent.apply_gradients({ones({2})}, {moving}), "its gradient is float32[2]");
}

TEST(Optimizer, ByDefaultUpdatesWhatTheTapeWatched) {
  const Variable x(3.0);
  const GradientTape tape;
  SGD({.learning_rate = 0.25}).minimize(tape, square(x));
  EXPECT_NUMBERS(x, {1.5});
}

TEST(Optimizer, NamesItsStateDistinctly) {
  const Variable step(int64_t{7}, {.name = "global_step", .trainable = false});
  const SGD sgd({.momentum = 0.5}, {.step = step});
  sgd.build({Variable(0.0, {.name = "w"}), step, Variable(0.0, {.name = "w"})});
  std::vector<std::string> names;
  for (const Variable& state : sgd.variables()) names.push_back(state.name());
  EXPECT_THAT(names, ::testing::ElementsAre("global_step", "w/momentum", "w_1/momentum"));
}

TEST(Optimizer, AdamWSparesExcludedVariables) {
  const Variable kernel(1.0);
  const Variable bias(1.0, {.name = "bias"});
  const auto is_bias = [](const Variable& variable) { return variable.name() == "bias"; };
  AdamW({.learning_rate = 1, .weight_decay = 0.25, .exclude_from_decay = is_bias})
      .apply_gradients({zeros_like(kernel), zeros_like(bias)}, {kernel, bias});
  EXPECT_NUMBERS(stack({kernel, bias}), {0.75, 1});
}

TEST(Optimizer, RefusesBadOptions) {
  EXPECT_FAILS(Adam({.beta1 = 1}), "must be in [0, 1)");
  EXPECT_FAILS(SGD({.learning_rate = -1}), "cannot be negative");
  EXPECT_FAILS(SGD({}, {.clip_norm = 0}), "must be positive");
  EXPECT_FAILS(SGD({}, {.step = Variable(0.0)}), "int64 scalar");
}

Tensor samples_of(const LearningRate& rate) {
  return map(rate, Tensor::of<int64_t>({0, 2, 3, 6, 20}));
}

TEST(Schedules, GiveTheRatesOfKeras) {
  using namespace schedules;
  EXPECT_NUMBERS(samples_of(exponential_decay(1, 4, 0.5)),
                 {1, 0.707107, 0.594604, 0.353553, 0.03125});
  EXPECT_NUMBERS(samples_of(exponential_decay(1, 4, 0.5, {.staircase = true})),
                 {1, 1, 1, 0.5, 0.03125});
  EXPECT_NUMBERS(samples_of(inverse_time_decay(1, 4, 0.5)), {1, 0.8, 0.727273, 0.571429, 0.285714});
  EXPECT_NUMBERS(samples_of(inverse_time_decay(1, 4, 0.5, {.staircase = true})),
                 {1, 1, 1, 0.666667, 0.285714});
  EXPECT_NUMBERS(samples_of(piecewise_constant({2, 5}, {1, 0.5, 0.1})), {1, 1, 0.5, 0.1, 0.1});
  EXPECT_NUMBERS(samples_of(polynomial_decay(1, 8, 0.1, 2)), {1, 0.60625, 0.451562, 0.15625, 0.1});
  EXPECT_NUMBERS(samples_of(cosine_decay(1, 8, 0.1)), {1, 0.868198, 0.722208, 0.231802, 0.1});
  EXPECT_NUMBERS(samples_of(warmup(3, cosine_decay(1, 6, 0.1))), {0, 0.666667, 1, 0.55, 0.1});
}

TEST(Schedules, RefuseBadArguments) {
  EXPECT_FAILS(schedules::cosine_decay(1, 0), "positive number of steps");
  EXPECT_FAILS(schedules::piecewise_constant({1}, {1}), "need 2 rates");
  EXPECT_FAILS(schedules::piecewise_constant({2, 1}, {1, 1, 1}), "ascending");
}

TEST(Optimizer, SixteenBitVariablesFollowFloat32Ones) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const Optimizer& optimizer :
         std::vector<Optimizer>{Adam(), SGD({.learning_rate = 0.1}), RMSProp()}) {
      const std::vector<Variable> weights = {Variable(cast(1.0, dtype)), Variable(1.0F)};
      const auto step = function([&] {
        const Tensor slope = Tensor::scalar(1.0F / 1024);
        optimizer.apply_gradients({Gradient(cast(slope, dtype)), Gradient(slope)}, weights);
      });
      for (int i = 0; i < 100; ++i) step();
      EXPECT_LT(weights[1].read().item<float>(), 0.995);
      EXPECT_EQ(describe(weights[0]), describe(cast(weights[1], dtype)));
      weights[0].assign(4);
      step();
      EXPECT_NEAR(cast(weights[0], DType::float32).item<float>(), 4, 0.01);
    }
  }
}

TEST(Optimizer, AVariableThatIsListedTwiceTakesOneStep) {
  const Variable shared(1.0F);
  const GradientTape tape;
  SGD({.learning_rate = 0.25}).minimize(tape, shared * 2, {shared, shared});
  EXPECT_EQ(shared.read().item<float>(), 0.5);
}

}  // namespace
}  // namespace rillet::testing
