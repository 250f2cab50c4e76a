#include "rillet/optimizers.h"

#include "api/numeric_checks.h"
#include "rillet/nn.h"

namespace rillet::testing {
namespace {

/// A dense and a sparse variable, and the values that Keras gives them for summed gradients.
class AdamSteps : public ::testing::Test {
 protected:
  Tensor loss(const Tensor& rows) const {
    return sum(pow(dense_, 3)) + sum(square(embedding_lookup(table_, rows)));
  }

  void minimize(const Tensor& rows) const {
    const GradientTape tape;
    adam_.minimize(tape, loss(rows));
  }

  void expect_tensorflows_steps(const std::function<void(const Tensor& rows)>& step) const {
    step(Tensor::of({0, 2, 0}));
    EXPECT_NUMBERS(dense_, {0.9000008, -2.0999994});
    step(Tensor::of({1}));
    step(Tensor::of({2}));
    EXPECT_NUMBERS(dense_, {0.7041560, -2.3004918});
    EXPECT_NUMBERS(table_, {0.7812002, 1.8680655, 2.7514727});
    EXPECT_NUMBERS(adam_.step(), {3});
  }

  const Variable dense_{Tensor::of<float>({1, -2})};
  const Variable table_{Tensor::of<float>({1, 2, 3}, {3, 1})};
  const Adam adam_{{.learning_rate = 0.1}};
};

TEST_F(AdamSteps, Eagerly) {
  expect_tensorflows_steps([&](const Tensor& rows) { minimize(rows); });
  EXPECT_EQ(adam_.variables().size(), 5);
}

TEST_F(AdamSteps, InATracedFunction) {
  expect_tensorflows_steps(function([&](const Tensor& rows) { minimize(rows); }));
}

TEST_F(AdamSteps, InAGraph) {
  const Graph graph;
  const auto [input, update] = [&] {
    const GraphScope scope(graph);
    const Tensor rows = placeholder(DType::int32, {kUnknownDim});
    return std::pair(
        rows, adam_.apply_gradients(gradients({loss(rows)}, {dense_, table_}), {dense_, table_}));
  }();
  expect_tensorflows_steps([step = Session(graph).callable({}, {input}, {update})](
                               const Tensor& rows) { step({rows}); });
}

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
  EXPECT_FAILS(descent.apply_gradients({one}, {frozen}), "none of the 1 variables");
  EXPECT_FAILS(descent.apply_gradients({one}, {moving, frozen}), "one gradient for each");
  EXPECT_FAILS(Adam({.beta1 = 1}), "must be in [0, 1)");
}

}  // namespace
}  // namespace rillet::testing
