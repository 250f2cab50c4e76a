#include "rillet/training_checkpoint.h"

#include <limits>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/math.h"

namespace rillet::testing {
namespace {

/// Its two variables share a name.
struct Learner {
  explicit Learner(const TemporaryFolder& folder, const Tensor& second = Tensor::scalar(2.0F))
      : weights{Variable(1.0), Variable(second)},
        checkpoint(folder.path("run/last"), weights, adam) {}

  std::string step() const {
    const GradientTape tape;
    adam.minimize(tape, square(weights[0] * weights[1].read()), weights);
    return describe(bitcast(stack({weights[0], weights[1]}), DType::int32));
  }

  std::vector<Variable> weights;
  Adam adam{{.learning_rate = 0.1}};
  TrainingCheckpoint checkpoint;
};

TEST(TrainingCheckpoint, HoldsVariablesOptimiserAndPosition) {
  const TemporaryFolder folder;
  const Learner first(folder);
  EXPECT_FALSE(first.checkpoint.restore().has_value());
  first.step();
  first.checkpoint.save({3, 7});
  const Learner second(folder);
  EXPECT_EQ(second.checkpoint.restore(), (DatasetPosition{3, 7}));
  EXPECT_EQ(second.step(), first.step());
}

TEST(TrainingCheckpoint, RefusesNaNAndOtherShapes) {
  const TemporaryFolder folder;
  const Learner learner(folder);
  learner.step();
  learner.checkpoint.save({0, 1});
  learner.weights[1].assign(std::numeric_limits<float>::quiet_NaN());
  EXPECT_FAILS(learner.checkpoint.save({0, 2}), "'model/Variable_1' is not finite");
  EXPECT_EQ(learner.checkpoint.restore(), (DatasetPosition{0, 1}));

  const Learner other(folder, Tensor::of({1.0F, 2.0F}));
  EXPECT_FAILS(other.checkpoint.restore(), "but float32[2] is needed");
  EXPECT_EQ(other.weights[0].read().item<float>(), 1);
}

}  // namespace
}  // namespace rillet::testing
