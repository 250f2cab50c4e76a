#include "rillet/training_checkpoint.h"

#include <limits>
#include <set>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/random.h"
#include "rillet/reductions.h"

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

TEST(TrainingCheckpoint, NamesWhatDiffers) {
  const TemporaryFolder folder;
  const std::string prefix = folder.path("last");
  const Variable a(1.0, {.name = "a"});
  const Variable b(1.0, {.name = "b"});
  TrainingCheckpoint(prefix, {a}, Adam(), {{"batch", "32"}}).save({1, 0});
  EXPECT_FAILS(TrainingCheckpoint(prefix, {a}, Adam(), {{"batch", "8"}}).restore(),
               "batch: was 32, is 8");
  EXPECT_FAILS(TrainingCheckpoint(prefix, {b}, Adam()).restore(),
               "only it has: a. Variables that it lacks: b");
  EXPECT_FAILS(TrainingCheckpoint(prefix, {a}, SGD()).restore(),
               "was adam_m, adam_v and now is none");
}

TEST(TrainingCheckpoint, HoldsStringsAndTheSlotsOfAVariableThatWasUnfrozen) {
  const TemporaryFolder folder;
  struct Run {
    std::vector<Variable> weights = {Variable(1.0, {.trainable = false}), Variable(2.0),
                                     Variable(Tensor::scalar(std::string("old")))};
    Adam adam{{.learning_rate = 0.1}};

    double step() const {
      weights[0].set_trainable(true);
      const GradientTape tape;
      adam.minimize(tape, square(weights[0] * weights[1].read()), weights);
      return weights[0].read().item<float>();
    }
  };
  const Run first;
  const TrainingCheckpoint checkpoint(folder.path("last"), first.weights, first.adam);
  first.step();
  first.weights[2].assign(Tensor::scalar(std::string("new")));
  checkpoint.save({0, 1});
  const Run second;
  TrainingCheckpoint(folder.path("last"), second.weights, second.adam).restore();
  EXPECT_EQ(second.weights[2].read().item<std::string>(), "new");
  EXPECT_EQ(second.step(), first.step());
}

/// Draws in a prefetched map, eagerly and in two functions, with and without seeds of their own. An
/// epoch's last batch is smaller, so the functions are traced twice.
class NoisyLearner {
 public:
  NoisyLearner(const std::string& prefix, std::optional<int64_t> seed)
      : checkpoint_(prefix, {weights_}, sgd_) {
    set_random_seed(seed);
  }
  NoisyLearner(const NoisyLearner&) = delete;
  NoisyLearner& operator=(const NoisyLearner&) = delete;
  ~NoisyLearner() { set_random_seed(std::nullopt); }

  /// Goes on from the checkpoint, replaces that after `saved_step`, and returns the last weights.
  std::vector<float> train(int64_t saved_step) const {
    const Dataset batches =
        Dataset::from_tensors({{"x", ones({5, 4})}})
            .map([](const NamedTensors& row) { return NamedTensors{{"x", noisy(row.at("x"))}}; })
            .batch(2)
            .prefetch(2);
    DatasetReader reader(batches, checkpoint_.restore().value_or(DatasetPosition{}));
    while (reader.position().epoch < 2) {
      for (const NamedTensors& batch : reader) {
        step_(augment_({noisy(batch.at("x"))}));
        if (sgd_.step().read().item<int64_t>() == saved_step) checkpoint_.save(reader.position());
      }
    }
    return weights_.read().to_vector<float>();
  }

 private:
  static Tensor noisy(const Tensor& x) {
    return x + random_uniform(shape_of(x)) + random_normal(shape_of(x), {.seed = 5});
  }

  Variable weights_{ones({4})};
  SGD sgd_;
  TrainingCheckpoint checkpoint_;
  Function augment_{[](const std::vector<Tensor>& x) { return std::vector{noisy(x[0])}; }};
  Function step_{[this](const std::vector<Tensor>& x) {
    const GradientTape tape;
    sgd_.minimize(tape, mean(square(dropout(noisy(x[0]), 0.5) * weights_)));
    return std::vector<Tensor>();
  }};
};

TEST(TrainingCheckpoint, RandomOpsResumeToTheSameBitsAfterAnyStep) {
  for (const std::optional<int64_t> seed : {std::optional<int64_t>(), std::optional<int64_t>(3)}) {
    for (int64_t step = 1; step < 6; ++step) {
      const TemporaryFolder folder;
      const NoisyLearner whole(folder.path("last"), seed);
      const std::vector<float> expected = whole.train(step);
      EXPECT_EQ(whole.train(0), expected) << "in the same functions, after step " << step;
      EXPECT_EQ(NoisyLearner(folder.path("last"), seed).train(0), expected) << "step " << step;
    }
  }
}

TEST(TrainingCheckpoint, AMapDrawsAnewForEachElementEpochAndReader) {
  const Dataset noise =
      Dataset::from_tensors({{"x", ones({2})}}).map([](const NamedTensors& /*row*/) {
        return NamedTensors{{"x", random_uniform({1}, {.dtype = DType::float64, .seed = 1})}};
      });
  std::set<double> draws;
  for (int readers = 0; readers < 2; ++readers) {
    for (DatasetReader reader(noise); reader.position().epoch < 2;) {
      for (const NamedTensors& element : reader) draws.insert(element.at("x").item<double>());
    }
  }
  EXPECT_EQ(draws.size(), 8);
}

}  // namespace
}  // namespace rillet::testing
