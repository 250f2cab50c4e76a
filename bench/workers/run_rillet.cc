// Runs a workload through Rillet's public API: bench_worker WORKLOAD THREADS
// With `work` as a third argument, it prints what a call needs at the least, as JSON.
#include "serve.h"
#include "workload.h"

namespace rl = rillet;

namespace {

/// Only products count, and of their inputs only the weights.
void print_work(const Workload& workload) {
  workload();
  const rl::Profiler profiler;
  workload();
  double flops = 0;
  double held = 0;
  double read = 0;
  for (const rl::ProfiledStep& step : profiler.profile().steps) {
    const bool is_winograd = step.kind == "winograd";
    if (!is_winograd && step.kind != "dot" && step.kind != "convolution" &&
        step.kind != "filter gradient" && !step.kind.starts_with("depthwise")) {
      continue;
    }
    flops += step.flops * (is_winograd ? 4.0 / 9 : 1);
    for (const auto& [spec, writer] : step.inputs) {
      const auto bytes = static_cast<double>(spec.shape.num_elements() * size_of(spec.dtype));
      held += writer < 0 ? bytes : 0;
      read += writer < 0 ? bytes * static_cast<double>(step.count) : 0;
    }
  }
  std::cout << R"({"flops": )" << flops << R"(, "bytes_held": )" << held << R"(, "bytes_read": )"
            << read << "}\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "usage: bench_worker WORKLOAD THREADS [work]\n";
    return 2;
  }
  const Workload workload(argv[1], std::stoi(argv[2]));
  if (argc == 4) {
    print_work(workload);
    return 0;
  }
  serve([&] { return workload(); },
        [](std::ostream& file, const std::vector<rl::Tensor>& results) {
          for (const rl::Tensor& result : results) {
            const rl::Tensor numbers = rl::cast(result, rl::DType::float32);
            const auto bytes = std::as_bytes(numbers.values<float>());
            file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
          }
        });
}
