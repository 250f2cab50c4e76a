// Compares threads that call one model with as many processes of one thread each.
//
//     bench_callers WORKLOAD [CALLERS]
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "workers/workload.h"

namespace {

using Clock = std::chrono::steady_clock;
constexpr int kRounds = 15;
constexpr std::chrono::milliseconds kTurn(300);

double calls_per_second(const Workload& workload) {
  workload();
  const Clock::time_point start = Clock::now();
  int calls = 0;
  for (; Clock::now() - start < kTurn; ++calls) workload();
  return calls / std::chrono::duration<double>(Clock::now() - start).count();
}

double rate_of_threads(const Workload& workload, int callers) {
  std::atomic<double> total = 0;
  std::vector<std::jthread> threads(callers);
  for (std::jthread& thread : threads)
    thread = std::jthread([&] { total += calls_per_second(workload); });
  threads.clear();
  return total;
}

double rate_of_processes(const Workload& workload, int callers) {
  void* const page =
      mmap(nullptr, sizeof(double), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& total = *new (page) std::atomic<double>(0);
  for (int i = 0; i < callers; ++i) {
    if (fork() != 0) continue;
    total += calls_per_second(workload);
    _exit(0);
  }
  while (wait(nullptr) > 0) continue;
  return total;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return std::puts("usage: bench_callers WORKLOAD [CALLERS]"), 2;
  const int callers = argc > 2 ? std::stoi(argv[2]) : 2;
  const Workload shared(argv[1], callers);
  const Workload single(argv[1], 1);
  shared();
  single();
  std::vector<double> ratios(kRounds);
  for (double& ratio : ratios)
    ratio = rate_of_threads(shared, callers) / rate_of_processes(single, callers);
  std::ranges::sort(ratios);
  std::printf(
      "%d callers reach %.0f%% of the processes' throughput (quartiles %.0f%% and %.0f%%)\n",
      callers, 100 * ratios[kRounds / 2], 100 * ratios[kRounds / 4], 100 * ratios[3 * kRounds / 4]);
}
