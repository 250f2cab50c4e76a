// Calls the MTCNN face detector on images of ever new sizes, and reports time and memory.
//
//     bench_varying_shapes mtcnn.pb inputs.npz [CALLS]
//
// varying_shapes.py does the same with TensorFlow.
#include <rillet/rillet.h>
#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <string>

namespace rl = rillet;

namespace {

long peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  const rl::Model model = rl::load(argv[1], {.runtime = {.threads = 2}});
  rl::NamedTensors feeds = rl::load_npz(argv[2]);
  const rl::Tensor image = feeds.at("input:0");
  const int calls = argc > 3 ? std::stoi(argv[3]) : 1000;

  std::chrono::duration<double, std::milli> elapsed{};
  for (int call = 1; call <= calls; ++call) {
    const int64_t height = image.shape()[0] - call % 37;
    const int64_t width = image.shape()[1] - call % 41;
    feeds["input:0"] = rl::slice(image, {0, 0, 0}, {height, width, 3});
    const auto start = std::chrono::steady_clock::now();
    model.run({"prob:0", "landmarks:0", "box:0"}, feeds);
    elapsed += std::chrono::steady_clock::now() - start;
    if (call % 100 != 0) continue;
    std::printf("%d calls: %.2f ms each, peak %ld MB\n", call, elapsed.count() / 100,
                peak_megabytes());
    elapsed = {};
  }
} catch (const rl::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
