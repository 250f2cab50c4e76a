// Prints the machine's float32 arithmetic rate in GFLOP/s, and then the bandwidth of its memory in
// GB/s: peak THREADS
// It is compiled for the machine that it runs on.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

/// Enough to hide the latency of a multiply-add, and few enough for 16 registers.
constexpr int kChains = 12;
constexpr int kTurns = 20'000'000;  // About 50 ms.

void multiply_and_add() {
  volatile float opaque = 0.5F;
  const Vector half = Vector{} + opaque;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = Vector{} + opaque;
  for (int turn = 0; turn < kTurns; ++turn) {
#pragma GCC unroll kChains
    for (Vector& chain : chains) chain = chain * half + half;
  }
  for (const Vector& chain : chains) {
    for (int lane = 0; lane < kLanes; ++lane) opaque = chain[lane];
  }
}

/// Reads as many streams at once as a product of one row does.
void read_all(const std::vector<Vector>& memory) {
  constexpr size_t kStreams = 4;
  const size_t length = memory.size() / kStreams;
  Vector sums[kStreams] = {};
  for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll kStreams
    for (size_t stream = 0; stream < kStreams; ++stream)
      sums[stream] += memory[stream * length + i];
  }
  [[maybe_unused]] volatile float opaque = 0;
  for (const Vector& sum : sums) opaque = sum[0];
}

template <class Work>
double seconds_on(int threads, const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  {
    std::vector<std::jthread> others;
    for (int i = 1; i < threads; ++i) others.emplace_back(work, i);
    work(0);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::stoi(argv[1]) : 1;
  const double computing = seconds_on(threads, [](int /*thread*/) { multiply_and_add(); });
  constexpr size_t kBytes = size_t{256} << 20U;
  const std::vector memory(threads, std::vector<Vector>(kBytes / threads / sizeof(Vector)));
  const auto read = [&](int thread) { read_all(memory[thread]); };
  const double reading = std::min(seconds_on(threads, read), seconds_on(threads, read));
  std::printf("%.1f %.1f\n", 2e-9 * kLanes * kChains * kTurns * threads / computing,
              1e-9 * kBytes / reading);
}
