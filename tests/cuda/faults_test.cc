// What happens when the driver, a library or the cache on disk is not as it should be.
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "on_gpu.h"

namespace rillet::testing {
namespace {

namespace fs = std::filesystem;

using ::testing::Contains;
using ::testing::StartsWith;

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

ScopedVariable fault(const char* name) { return {"RILLET_EMULATOR_FAULT", name}; }

// Equal products share their algorithm while a plan holds it, so each test has sizes of its own.
class CudaFaults : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!is_emulated()) GTEST_SKIP() << "only the emulator has faults on request";
  }
};

TEST_F(CudaFaults, AFailedCaptureFallsBackToPlainLaunches) {
  const Tensor weights = normal({6, 6}, 1);
  for (const char* name : {"capture_cannot_begin", "capture_is_spoiled",
                           "capture_is_spoiled_at_its_end", "graph_is_refused"}) {
    SCOPED_TRACE(name);
    const Variable calls(zeros({2}));
    const auto layers = [&](const Tensor& x) {
      return exp(matmul(tanh(matmul(x, weights)), weights));
    };
    const auto counted = [&](const Tensor& x) {
      calls.assign_add(ones({2}));
      return layers(x);
    };
    const auto on_gpu = function(counted, {.runtime = kOnGpu});
    const Tensor x = normal({2, 6}, 2) * 0.1;
    const cuda::Gpu::Counts& counts = gpu().counts();
    const int64_t failures = counts.failed_recordings, replays = counts.replays;
    {
      const ScopedVariable broken = fault(name);
      for (int run = 0; run < 12; ++run) EXPECT_LT(distance(on_gpu(x), layers(x)), 1e-4);
    }
    EXPECT_TENSOR(calls.read(), "float32[2] [12. 12.]");
    // It is tried once for each set of addresses.
    EXPECT_THAT(counts.failed_recordings - failures, ::testing::AnyOf(1, 2, 3));
    EXPECT_EQ(counts.replays, replays);

    const auto later = function(layers, {.runtime = kOnGpu});
    for (int run = 0; run < 6; ++run) EXPECT_LT(distance(later(x), layers(x)), 1e-4);
    EXPECT_GT(counts.replays, replays);
  }
}

auto convolve_on_gpu() {
  return function([](const Tensor& x, const Tensor& filter) { return conv2d(x, filter); },
                  {.runtime = kOnGpu});
}

TEST_F(CudaFaults, ABrokenCudnnIsAnError) {
  const Tensor x = ones({1, 4, 5, 1});
  const Tensor filter = ones({4, 4, 1, 1});
  for (const char* name : {"cudnn_search_fails", "cudnn_lacks_a_part", "cudnn_cannot_measure"}) {
    const ScopedVariable broken = fault(name);
    EXPECT_FAILS(convolve_on_gpu()(x, filter), "cuDNN's search for an algorithm failed") << name;
  }
  EXPECT_TENSOR(convolve_on_gpu()(x, filter), "float32[1,1,2,1] [16. 16.]");
}

TEST_F(CudaFaults, AProfileShowsEachFallback) {
  const auto both = [](const Tensor& x, const Tensor& filter) {
    const Tensor rows = reshape(conv2d(x, filter), {-1, 3});
    return matmul(rows, rows, {.transpose_a = true});
  };
  const Tensor x = normal({1, 5, 7, 2}, 1);
  const Tensor filter = normal({2, 2, 2, 3}, 2);
  const ScopedVariable refusing = fault("no_algorithms");
  const auto on_gpu = function(both, {.runtime = kOnGpu});
  EXPECT_LT(distance(on_gpu(x, filter), both(x, filter)), 1e-3);
  EXPECT_THAT(
      steps_of([&] { on_gpu(x, filter); }),
      ::testing::ElementsAre(StartsWith("fallback convolution"), StartsWith("fallback dot")));
}

TEST_F(CudaFaults, AHalfTypeThatIsRefusedGoesAsFloat32) {
  const auto both = [](const Tensor& x, const Tensor& filter) {
    const Tensor rows = reshape(conv2d(x, filter), {-1, 5});
    return matmul(rows, rows, {.transpose_a = true});
  };
  const Tensor x = ones({1, 3, 4, 2}, DType::bfloat16);
  const Tensor filter = ones({2, 2, 2, 5}, DType::bfloat16);
  const ScopedVariable refusing = fault("no_half_algorithms");
  const auto on_gpu = function(both, {.runtime = kOnGpu});
  EXPECT_EQ(distance(on_gpu(x, filter), both(x, filter)), 0);
  const std::vector<std::string> steps = steps_of([&] { on_gpu(x, filter); });
  EXPECT_THAT(steps, Contains(StartsWith("convolution float32")));
  EXPECT_THAT(steps, Contains("dot 5x6x5"));
}

TEST_F(CudaFaults, AReluThatLosesNansIsNotUsed) {
  const Tensor weights = ones({1, 7});
  const Tensor bias = normal({7}, 1);
  const Tensor x = reshape(Tensor::of({NAN, -9.0F}), {2, 1});
  const ScopedVariable careless = fault("relu_drops_nans");
  const auto layer = function([&](const Tensor& y) { return relu(matmul(y, weights) + bias); },
                              {.runtime = kOnGpu});
  EXPECT_TENSOR(all(is_nan(layer(x)), 1), "bool[2] [ True False]");
  EXPECT_THAT(steps_of([&] { layer(x); }), ::testing::ElementsAre("dot 2x1x7+bias", "maximum"));
}

TEST_F(CudaFaults, OnlyRanksNeedNccl) {
  const ScopedVariable missing("RILLET_NCCL_LIBRARY", "missing-nccl.so");
  EXPECT_TENSOR(convolve_on_gpu()(ones({1, 2, 2, 1}), ones({2, 2, 1, 1})), "float32[1,1,1,1] [4.]");
  EXPECT_FAILS(gpu().driver().join(0, 1, [](void*, size_t) {}),
               "need NCCL, which cannot be loaded: missing-nccl.so");
}

class CudaCache : public ::testing::Test {
 protected:
  ~CudaCache() override { fs::remove_all(folder); }

  static void compile(int number) {
    const std::string source = "extern \"C\" __global__ void __launch_bounds__(256) nothing() {}\n";
    gpu().compile(source + "// " + std::to_string(number) + "\n", {});
  }

  void add_old_file(const std::string& name, const std::string& start, int hours) const {
    std::ofstream(folder / name) << start << std::string(600'000, ' ');
    fs::last_write_time(folder / name,
                        fs::file_time_type::clock::now() - std::chrono::hours(hours));
  }

  fs::path folder = fs::temp_directory_path() / ("rillet-cuda-cache-" + std::to_string(getpid()));
  ScopedVariable chosen{"RILLET_CUDA_CACHE", folder.c_str()};
};

TEST_F(CudaCache, DropsTheEntriesThatWereUsedLongestAgo) {
  const ScopedVariable bound("RILLET_CUDA_CACHE_MB", "1");
  compile(1);
  const fs::path reused = fs::directory_iterator(folder)->path();
  fs::last_write_time(reused, fs::file_time_type::clock::now() - std::chrono::hours(9));
  add_old_file("1", "// NVRTC ", 1);
  add_old_file("2", "// NVRTC ", 2);
  add_old_file("3.part4", "// NVRTC ", 3);
  add_old_file("5", "Not an entry", 5);
  add_old_file("notes", "// NVRTC ", 6);

  compile(1);
  compile(2);

  for (const fs::path& kept : {reused, folder / "1", folder / "5", folder / "notes"})
    EXPECT_TRUE(fs::exists(kept)) << kept;
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 5);
}

TEST_F(CudaCache, RefusesABoundThatIsNoNumber) {
  const ScopedVariable bound("RILLET_CUDA_CACHE_MB", "1GB");
  EXPECT_FAILS(compile(1), "RILLET_CUDA_CACHE_MB must be a whole number, got '1GB'");
}

}  // namespace
}  // namespace rillet::testing
