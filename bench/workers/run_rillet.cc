// Runs a workload through Rillet's public API: bench_worker WORKLOAD THREADS
#include "serve.h"
#include "workload.h"

namespace rl = rillet;

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: bench_worker WORKLOAD THREADS\n";
    return 2;
  }
  const Workload workload(argv[1], std::stoi(argv[2]));
  serve([&] { return workload(); },
        [](std::ostream& file, const std::vector<rl::Tensor>& results) {
          for (const rl::Tensor& result : results) {
            const auto bytes = std::as_bytes(result.values<float>());
            file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
          }
        });
}
