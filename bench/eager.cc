// Times the two ends of eager execution: the overhead of a tiny op, and a fill that only memory
// limits, beside memset on as many threads.
#include <rillet/rillet.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

namespace rl = rillet;

namespace {

constexpr int kRounds = 101;

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void time_small_add() {
  constexpr int kCalls = 10'000;
  const rl::Tensor a = rl::ones({4, 4});
  const rl::Tensor b = rl::ones({4, 4});
  std::vector<double> times(kRounds);
  for (double& time : times) {
    time = seconds_of([&] {
      for (int i = 0; i < kCalls; ++i) a + b;
    });
  }
  std::printf("add of two float32[4,4]: %.3f us\n", 1e6 * median(times) / kCalls);
}

void time_large_fill() {
  const rl::Tensor like = rl::zeros({64, 255, 255, 3});
  std::vector<float> memory(like.shape().num_elements());
  const size_t half = memory.size() / 2;
  std::barrier turn(2);
  const auto set_half = [&](size_t start) {
    turn.arrive_and_wait();
    std::memset(&memory[start], 1, half * sizeof(float));
    turn.arrive_and_wait();
  };
  const std::jthread partner([&] {
    for (int round = 0; round < kRounds; ++round) set_half(half);
  });

  std::vector<double> fills;
  std::vector<double> memsets;
  for (int round = 0; round < kRounds; ++round) {
    fills.push_back(seconds_of([&] { rl::alphas_like(like, 0.5431); }));
    std::this_thread::sleep_for(std::chrono::milliseconds(2));  // Until Rillet's worker sleeps.
    memsets.push_back(seconds_of([&] { set_half(0); }));
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  std::printf("alphas_like of float32[64,255,255,3]: %.3f ms, memset: %.3f ms, ratio %.2f\n",
              1e3 * median(fills), 1e3 * median(memsets), median(fills) / median(memsets));
}

}  // namespace

int main() {
  rl::set_default_options({.threads = 2});
  time_small_add();
  time_large_fill();
}
