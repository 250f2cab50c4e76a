// `rillet bench`.
#include <fmt/core.h>

#include <fstream>
#include <optional>

#include "job.h"
#include "rillet/profiler.h"
#include "timing.h"

namespace rillet::cli {
namespace {

/// From the kernel's record for this program. `getrusage` would also count the process that
/// started it.
double peak_resident_mebibytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

/// Reading a result is what brings it from a GPU.
void call(const Function& function, const Job& job) {
  for (const Tensor& result : function(job.feeds())) result.data(result.dtype());
}

void print_profile(const Function& function, const Job& job, const Options& options) {
  const Profiler profiler({.max_events = 0});
  const int64_t calls = std::ssize(repeat([&] { call(function, job); }, options.seconds));
  const std::string table = profile_table(profiler.profile(), {.calls = calls, .top = options.top});
  fmt::print("\nThe mean of {} further runs:\n\n{}", calls, table);
}

}  // namespace

void bench(const Options& options) {
  const Stopwatch loading;
  const Model model = load(options.model, options.load);
  const double load_ms = loading.milliseconds();

  const Job job(model, options);
  job.run_before();
  std::optional<Profiler> tracer;
  if (!options.trace.empty()) tracer.emplace();
  const Stopwatch first;
  const Function function = job.function();
  call(function, job);
  const double first_ms = first.milliseconds();

  if (tracer) {
    for (size_t run = 1; run < kFewestRuns; ++run) function(job.feeds());
    save_trace(options.trace, tracer->profile());
    tracer.reset();
  }

  const std::vector<double> times = repeat([&] { call(function, job); }, options.seconds);
  const double median_ms = times[times.size() / 2];

  if (options.json) {
    fmt::print(R"({{"load_ms": {:.3f}, "first_ms": {:.3f}, "median_ms": {:.6f}, )"
               R"("peak_rss_mb": {:.1f}}})"
               "\n",
               load_ms, first_ms, median_ms, peak_resident_mebibytes());
  } else {
    fmt::print(
        "load         {:.1f} ms\nfirst run    {:.1f} ms\nmedian run   {:.4g} ms (of {})\n"
        "peak memory  {:.1f} MB\n",
        load_ms, first_ms, median_ms, times.size(), peak_resident_mebibytes());
  }
  if (options.profile) print_profile(function, job, options);
}

}  // namespace rillet::cli
