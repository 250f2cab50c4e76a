// What serving.py compares the server with: one thread that calls a model in a loop. It prints the
// calls, the seconds and the CPU seconds.
//
//     bench_serving_baseline MODEL INPUTS.npz SECONDS
#include <chrono>
#include <cstdio>
#include <ctime>

#include "rillet/model.h"
#include "rillet/numpy.h"

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const rillet::Model model = rillet::load(argv[1], {.runtime = {.threads = 1}});
  const rillet::NamedTensors inputs = rillet::load_npz(argv[2]);
  const double duration = std::stod(argv[3]);
  for (int warming = 0; warming < 3; ++warming) model(inputs);

  const auto start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  std::chrono::duration<double> elapsed{};
  int calls = 0;
  for (; elapsed.count() < duration; elapsed = std::chrono::steady_clock::now() - start, ++calls)
    model(inputs);
  std::printf("%d %f %f\n", calls, elapsed.count(),
              static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC);
}
