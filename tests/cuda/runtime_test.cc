// Programs on a GPU, through the public API: where their data stays, and what they leave behind.
#include <thread>

#include "graph/handles.h"
#include "on_gpu.h"

namespace rillet::testing {
namespace {

bool is_on_gpu(const Tensor& x, int number = 0) {
  return to_array(x).home() == &cuda::Gpu::get(number);
}

/// A small classifier with weights on both sides of the size that can be evicted.
struct Trainer {
  explicit Trainer(const RuntimeOptions& options)
      : step(function(
            [this](const Tensor& x, const Tensor& y) {
              const GradientTape tape;
              Tensor loss = mean(square(predict(x) - y));
              adam.minimize(tape, loss, weights);
              return loss;
            },
            {.runtime = options})) {}

  Tensor predict(const Tensor& x) const {
    const Tensor features = reshape(relu(conv2d(x, weights[0])), {4, -1});
    return matmul(tanh(matmul(features, weights[1]) + weights[2]), weights[3]);
  }
  float train() const { return step(images, targets).item<float>(); }

  std::vector<Variable> weights = {
      Variable(normal({3, 3, 2, 4}, 1) * 0.3), Variable(normal({144, 128}, 2) * 0.1),
      Variable(normal({128}, 3) * 0.1), Variable(normal({128, 1}, 4) * 0.1)};
  Tensor images = normal({4, 8, 8, 2}, 5);
  Tensor targets = normal({4, 1}, 6);
  Adam adam{{.learning_rate = 1e-3}};
  TypedFunction<std::function<Tensor(const Tensor&, const Tensor&)>> step;
};

TEST(Cuda, ListsItsDevicesAndRefusesOthers) {
  const std::vector<DeviceInfo> devices = list_devices();
  ASSERT_GE(devices.size(), 2);
  EXPECT_EQ(devices[1].name, "gpu:0");
  EXPECT_GT(devices[1].memory_bytes, 0);
  EXPECT_FAILS(set_default_options({.backend = Backend::cuda, .gpu = 99}), "there is no gpu:99");
}

TEST(Cuda, RunsLoopsAndTheirGradientsAsTheCpuDoes) {
  const Variable weights(normal({3, 3}, 1));
  const auto slope = grad([&](const Tensor& rows) {
    const auto cell = [&](const Tensor& h, const Tensor& x) {
      return tanh(matmul(h + x, weights));
    };
    return sum(square(scan(cell, rows, zeros({1, 3}))));
  });
  const auto body = [&](const Tensor& x) { return slope(x); };
  const auto on_gpu = function(body, {.runtime = kOnGpu});
  const Tensor x = normal({7, 1, 3}, 2);
  for (int run = 0; run < 4; ++run) EXPECT_LT(distance(on_gpu(x), function(body)(x)), 1e-5);
  const int64_t downloads = gpu().counts().downloads;
  EXPECT_TRUE(is_on_gpu(on_gpu(x)));
  EXPECT_EQ(gpu().counts().downloads, downloads);
}

TEST(Cuda, ACountedLoopIsOneGraphUnlessItIsLong) {
  for (const int turns : {5, 9000}) {
    const auto halve = [&](const Tensor& x) {
      using Tensors = std::vector<Tensor>;
      return while_loop([&](const Tensors& now) { return now[0] < turns; },
                        [](const Tensors& now) { return Tensors{now[0] + 1, now[1] * 0.5 + 1}; },
                        {zeros(Shape{}, DType::int32), x})[1];
    };
    const auto on_gpu = function(halve, {.runtime = kOnGpu});
    const Tensor x = normal({3}, 1);
    for (int run = 0; run < 4; ++run) on_gpu(x);
    const int64_t replays = gpu().counts().replays;
    EXPECT_EQ(distance(on_gpu(x), function(halve)(x)), 0);
    EXPECT_EQ(gpu().counts().replays - replays, turns == 5 ? 1 : 0);
  }
}

TEST(Cuda, AScatterSumsCollidingUpdatesInBundles) {
  // One after another, each 1 would be lost to rounding.
  const auto add_ones = function(
      [](const Tensor& x, const Tensor& rows) { return scatter_nd_add(x, rows, ones({8192})); },
      {.runtime = kOnGpu});
  const Tensor sums = add_ones(Tensor::of({0x1p24F}), zeros({8192, 1}, DType::int32));
  EXPECT_EQ(sums.to_vector<float>(), std::vector{0x1p24F + 8192});
}

TEST(Cuda, BranchesAndEndsALoopOnItsData) {
  using Tensors = std::vector<Tensor>;
  const auto turn = [](const Tensors& now) {
    const Tensor& n = now[0];
    const Tensor next = cond(n % 2 == 0, [&] { return n / 2; }, [&] { return 3 * n + 1; });
    return Tensors{next, call("TensorScatterAdd", {now[1], reshape(n % 4, {1, 1}), {1}})};
  };
  const auto remainders = [&](const Tensor& start) {
    return while_loop([](const Tensors& now) { return now[0] > 1; }, turn,
                      {start, zeros({4}, DType::int32)})[1];
  };
  EXPECT_EQ(function(remainders, {.runtime = kOnGpu})(6).to_vector<int>(),
            (std::vector{3, 1, 3, 1}));
}

TEST(Cuda, TrainsAsTheCpuDoes) {
  const Trainer on_gpu(kOnGpu);
  const Trainer on_cpu({});
  for (int i = 0; i < 10; ++i) {
    EXPECT_NEAR(on_gpu.train(), on_cpu.train(), 1e-3);
    // Reading a variable between steps must neither see an old value nor disturb the next.
    if (i % 4 == 3) {
      EXPECT_LT(distance(on_gpu.weights[1].read(), on_cpu.weights[1].read()), 1e-3);
    }
  }
}

TEST(Cuda, ASteadyStepMovesOnlyItsDataAndIsOneGraph) {
  const Trainer trainer(kOnGpu);
  for (int i = 0; i < 10; ++i) trainer.train();
  const cuda::Gpu::Counts& counts = gpu().counts();
  const int64_t uploads = counts.uploads, downloads = counts.downloads, replays = counts.replays;
  const size_t bytes = gpu().held_bytes();

  for (int i = 0; i < 4; ++i) trainer.train();

  EXPECT_EQ(counts.uploads - uploads, 2 * 4);
  EXPECT_EQ(counts.downloads - downloads, 4);
  EXPECT_EQ(counts.replays - replays, 4);
  EXPECT_EQ(gpu().held_bytes(), bytes);
}

TEST(Cuda, ASnapshotOutlastsUpdatesInPlace) {
  const Trainer trainer(kOnGpu);
  const Trainer twin(kOnGpu);
  for (int i = 0; i < 3; ++i) trainer.train(), twin.train();
  const Tensor snapshot = trainer.weights[1].read();
  for (int i = 0; i < 3; ++i) trainer.train();
  EXPECT_EQ(distance(snapshot, twin.weights[1].read()), 0);
  EXPECT_GT(distance(snapshot, trainer.weights[1].read()), 0);
}

TEST(Cuda, SeesAssignmentsFromTheHost) {
  for (const int64_t size : {3, 40'000}) {
    const Variable weight(ones({size}));
    const auto total =
        function([&](const Tensor& x) { return sum(x * weight); }, {.runtime = kOnGpu});
    for (int turn = 1; turn < 5; ++turn) {
      EXPECT_EQ(total(ones({size})).item<float>(), static_cast<float>(turn * size));
      weight.assign_add(ones({size}));
    }
  }
}

TEST(Cuda, MemoryIsReturnedWithTheModel) {
  const size_t before = gpu().held_bytes();
  {
    const Trainer trainer(kOnGpu);
    for (int i = 0; i < 5; ++i) trainer.train();
    EXPECT_GT(gpu().held_bytes(), before + 144 * 128 * sizeof(float));
  }
  EXPECT_EQ(gpu().held_bytes(), before);
}

TEST(Cuda, RunningOutOfMemoryIsAnErrorThatPasses) {
  const auto outer =
      function([](const Tensor& x) { return expand_dims(x, 1) * x; }, {.runtime = kOnGpu});
  EXPECT_FAILS(outer(ones({1 << 19})), "on the GPU");
  EXPECT_TENSOR(outer(ones({2})), "float32[2,2] [1. 1. 1. 1.]");
}

TEST(Cuda, HostCallsAndStringsRunBetweenKernels) {
  const auto round_trip = function(
      [](const Tensor& x, const Tensor& picks) {
        return gather(strings::to_number(strings::from_number(x * 2)) + 1, picks - 1);
      },
      {.runtime = kOnGpu});
  const Tensor x = Tensor::of({1.0F, 2.0F, 3.0F});
  EXPECT_TENSOR(round_trip(x, Tensor::of({3, 1})), "float32[2] [7. 3.]");
  EXPECT_FAILS(round_trip(x, Tensor::of({3, 9})), "8 is not in [0, 3)");
  EXPECT_TENSOR(round_trip(x, Tensor::of({2, 2})), "float32[2] [5. 5.]");
}

TEST(Cuda, AScopePlacesEagerOpsFunctionsAndNodes) {
  const Tensor x = ones({3});
  const auto twice = function([](const Tensor& y) { return y + y; });
  EXPECT_FALSE(is_on_gpu(twice(x)));
  {
    const auto scope = device("gpu:0");
    EXPECT_TRUE(is_on_gpu(x + 1));
    EXPECT_TRUE(is_on_gpu(twice(x)));
    const auto inner = device("cpu:0");
    EXPECT_FALSE(is_on_gpu(x + 1));
  }
  const auto mixed = function([](const Tensor& y) {
    const Tensor first = y * 2;
    const auto scope = device("gpu:0");
    return std::vector{first, first + 1};
  });
  const std::vector<Tensor> results = mixed(x);
  EXPECT_FALSE(is_on_gpu(results[0]));
  EXPECT_TRUE(is_on_gpu(results[1]));
  EXPECT_TENSOR(results[1], "float32[3] [3. 3. 3.]");
}

TEST(Cuda, ValuesPassBetweenGpus) {
  if (list_devices().size() < 3) GTEST_SKIP() << "there is one GPU";
  const auto first = device("gpu:0");
  const Tensor x = ones({3}) * 2;
  const auto second = device("gpu:1");
  const Tensor y = x + x;
  EXPECT_TRUE(is_on_gpu(y, 1));
  EXPECT_TENSOR(y, "float32[3] [4. 4. 4.]");
}

TEST(Cuda, OperandsAreRoundedOnlyOnRequest) {
  const Tensor x = normal({8, 16, 16, 64}, 1);
  const Tensor filter = normal({3, 3, 64, 64}, 2) * 0.04;
  const auto errors = [&](const RuntimeOptions& options) {
    const auto both = [&](const Tensor& y) {
      return std::vector{conv2d(y, filter),
                         matmul(reshape(y, {-1, 64}), reshape(filter, {64, -1}))};
    };
    const std::vector<Tensor> exact =
        function(both, {.runtime = {.backend = Backend::reference}})(x);
    const std::vector<Tensor> found = function(both, {.runtime = options})(x);
    return std::vector{distance(found[0], exact[0]), distance(found[1], exact[1])};
  };
  using namespace ::testing;
  EXPECT_THAT(errors({.backend = Backend::cuda, .winograd = false}), Each(Lt(5e-5)));
  EXPECT_THAT(errors({.backend = Backend::cuda, .tf32 = true}), Each(AllOf(Gt(5e-5), Lt(1e-2))));
  const std::vector<float> in_bfloat16 =
      errors({.backend = Backend::cuda, .precision = Precision::bfloat16});
  EXPECT_THAT(in_bfloat16, Each(Lt(5e-2)));
  // The libraries are allowed to round, and need not.
  if (is_emulated()) {
    EXPECT_THAT(in_bfloat16, ElementsAre(Gt(5e-5), Gt(1e-3)));
  }
}

TEST(Cuda, LogsWhereStepsRun) {
  const auto text =
      function([](const Tensor& x) { return strings::from_number(named(exp(x), "grown")); },
               {.runtime = {.backend = Backend::cuda, .log_placement = true}});
  ::testing::internal::CaptureStderr();
  text(ones({2}));
  const std::string log = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, ::testing::HasSubstr("grown (Exp): exp on gpu:0"));
  EXPECT_THAT(log, ::testing::ContainsRegex("\\(AsString\\): .* on cpu:0"));
}

TEST(Cuda, ManyThreadsShareAFunction) {
  const Trainer trainer(kOnGpu);
  const auto predict =
      function([&](const Tensor& x) { return trainer.predict(x); }, {.runtime = kOnGpu});
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    const Tensor x = normal({4, 8, 8, 2}, seed);
    threads.emplace_back([&predict, x, expected = trainer.predict(x)] {
      for (int i = 0; i < 20; ++i) EXPECT_LT(distance(predict(x), expected), 1e-4);
    });
  }
}

TEST(Cuda, APreparedCallIsRefused) {
  const Function same([](const std::vector<Tensor>& inputs) { return inputs; });
  EXPECT_FAILS(prepare(same, {{DType::float32, {2}}}, {.runtime = kOnGpu}), "runs on the CPU");
}

}  // namespace
}  // namespace rillet::testing
