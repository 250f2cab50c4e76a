// Timing a call.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace rillet::cli {

inline constexpr size_t kFewestRuns = 5;

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The milliseconds that each run took, sorted.
inline std::vector<double> repeat(const std::function<void()>& run, double seconds) {
  // More would only add their own record to the peak memory.
  constexpr size_t kMostRuns = 100'000;
  std::vector<double> times;
  const Stopwatch all;
  while (times.size() < kFewestRuns ||
         (times.size() < kMostRuns && all.milliseconds() < 1000 * seconds)) {
    const Stopwatch one;
    run();
    times.push_back(one.milliseconds());
  }
  std::ranges::sort(times);
  return times;
}

}  // namespace rillet::cli
