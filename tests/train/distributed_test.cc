// These hold for any number of ranks. CTest also runs them under mpirun, with two and with four.
#include "rillet/distributed.h"

#include <cstdlib>

#include "api/tensor_checks.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/optimizers.h"
#include "rillet/random.h"
#include "rillet/reductions.h"

namespace rillet::testing {
namespace {

using distributed::num_ranks;
using distributed::rank;

/// With RILLET_TEST_ON_GPU, each rank computes on a GPU of its own.
class Distributed : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    if (std::getenv("RILLET_TEST_ON_GPU") != nullptr)
      set_default_options({.backend = Backend::cuda});
  }
};

Tensor seeded(const Shape& shape, int seed) { return stateless::random_normal(shape, {seed, 0}); }

/// An embedding and two dense layers, of which one is float64, and a variable that is not used.
struct Network {
  std::vector<Variable> weights = {Variable(seeded({5, 4}, 1)), Variable(seeded({4, 6}, 2)),
                                   Variable(cast(seeded({6, 1}, 3), DType::float64)),
                                   Variable(1.0)};

  Tensor loss(const Tensor& ids) const {
    const Tensor hidden = tanh(matmul(embedding_lookup(weights[0], ids), weights[1]));
    return mean(square(matmul(cast(hidden, DType::float64), weights[2]) - 1));
  }
};

/// How far apart the weights end, between this job and one process that sees each whole batch.
double distance_from_one_process(const distributed::ExchangeOptions& options, bool traced) {
  const Network shared;
  const Network alone;
  const SGD shared_optimizer({.momentum = 0.5});
  const SGD lone_optimizer({.momentum = 0.5});
  const auto step = [&](const Tensor& ids) {
    const GradientTape tape;
    shared_optimizer.apply_gradients(
        distributed::mean_gradients(tape, shared.loss(ids), shared.weights, options),
        shared.weights);
  };
  const auto traced_step = function(step);
  for (int i = 0; i < 5; ++i) {
    const Tensor ids = stateless::random_integers({8}, 0, 5, {i, 0});
    traced ? traced_step(distributed::shard_rows(ids)) : step(distributed::shard_rows(ids));
    const GradientTape tape;
    lone_optimizer.minimize(tape, alone.loss(ids), alone.weights);
  }
  double distance = 0;
  for (size_t i = 0; i < alone.weights.size(); ++i) {
    const Tensor gap = max(abs(shared.weights[i].read() - alone.weights[i].read()));
    distance += cast(gap, DType::float64).item<double>();
  }
  return distance;
}

TEST_F(Distributed, HasAsManyRanksAsWereStarted) {
  const char* started = std::getenv("OMPI_COMM_WORLD_SIZE");
  EXPECT_EQ(num_ranks(), started == nullptr ? 1 : std::stoi(started));
  EXPECT_EQ(distributed::all_reduce(rank()).item<int32_t>(), num_ranks() * (num_ranks() - 1) / 2);
  EXPECT_FAILS(distributed::all_reduce(true), "not bool");
}

TEST_F(Distributed, TrainsAsOneProcessDoesOnTheCombinedBatch) {
  for (const bool traced : {false, true}) {
    EXPECT_LT(distance_from_one_process({}, traced), 1e-5);
    EXPECT_LT(distance_from_one_process({.bucket_bytes = 1}, traced), 1e-5);
    EXPECT_LT(distance_from_one_process({.bfloat16 = true}, traced), 1e-2);
  }
}

TEST_F(Distributed, BroadcastsFromTheFirstRank) {
  const Variable variable(counting({3}) + rank());
  distributed::broadcast({variable});
  EXPECT_TENSOR(variable.read(), "int32[3] [0 1 2]");
  const Variable words(Tensor::of<std::string>({std::string(2 + rank(), 'a'), "b"}));
  distributed::broadcast({words});
  EXPECT_THAT(words.read().to_vector<std::string>(), ::testing::ElementsAre("aa", "b"));
}

TEST_F(Distributed, ShardsDatasetsEvenly) {
  const Dataset own = distributed::shard(Dataset::from_tensors({{"x", counting({9})}}));
  EXPECT_EQ(own.size(), 9 / num_ranks());
  EXPECT_EQ(DatasetReader(own).next()->at("x").item<int32_t>(), rank());
}

TEST_F(Distributed, PredictsAllRowsEvenIfARankHasNone) {
  const auto doubled = function([](const Tensor& x) { return 2 * x; });
  EXPECT_TENSOR(distributed::predict(doubled.untyped(), {counting({3, 2})})[0],
                "int32[3,2] [ 0  2  4  6  8 10]");
  EXPECT_FAILS(distributed::shard_rows(counting({})), "no rows");
  if (num_ranks() == 1) return;
  const auto anchors = function([](const Tensor& /*x*/) { return counting({5}); });
  EXPECT_FAILS(distributed::predict(anchors.untyped(), {counting({3, 2})}), "one row for each");
}

}  // namespace
}  // namespace rillet::testing
