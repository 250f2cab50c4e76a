// `rillet graph`.
#include <fmt/core.h>

#include <chrono>

#include "graphviz.h"
#include "job.h"
#include "rillet/drawing.h"
#include "rillet/files.h"

namespace rillet::cli {
namespace {

/// The steps of a run that has nothing left to compile or to cache.
Profile steady_profile(const Options& options) {
  constexpr int kMostRuns = 100;
  constexpr auto kLongestTime = std::chrono::milliseconds(500);
  const Job job(load(options.model, options.load), options);
  job.run_before();
  const Function function = job.function();
  // The second run may compile too, if the first gave the variables their shapes.
  function(job.feeds());
  function(job.feeds());
  const Profiler profiler({.max_events = 0});
  const auto end = std::chrono::steady_clock::now() + kLongestTime;
  for (int run = 0; run < kMostRuns && std::chrono::steady_clock::now() < end; ++run)
    function(job.feeds());
  return profiler.profile();
}

std::string draw(Options options) {
  if (options.plan) {
    options.zeros_without_inputs = true;
    return to_dot(steady_profile(options), options.drawing);
  }
  options.load.initialize = false;
  options.drawing.signature = options.signature;
  options.drawing.outputs = options.fetches;
  return to_dot(load(options.model, options.load), options.drawing);
}

}  // namespace

void graph(const Options& options) {
  if (options.output.empty()) {
    fmt::print("{}", draw(options));
    return;
  }
  const std::string format = options.output.substr(options.output.rfind('.') + 1);
  const bool is_text = format == "dot" || format == "gv";
  if (!is_text && format != "svg" && format != "png" && format != "pdf")
    throw UsageError(fmt::format("{} must end in .dot, .svg, .png or .pdf", options.output));
  const std::string dot = draw(options);
  write_file(options.output, is_text ? dot : render(dot, format));
}

}  // namespace rillet::cli
