// Whether the short turns of a loop gain from threads.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace rillet::compiler {

/// Handing a step to another core takes from one to several microseconds, depending on where the
/// system has put the threads just now. For a turn that is hardly longer, only trying tells whether
/// it pays. The results are the same either way. Many threads may use this at once.
class PoolChoice {
 public:
  using Duration = std::chrono::nanoseconds;

  /// Whether the next run should keep to its own thread.
  bool goes_alone();
  /// Takes note of the time that a run took for each turn.
  void record(bool went_alone, Duration turn);

 private:
  std::atomic<uint32_t> runs_ = 0;
  // Zero until they are known.
  std::atomic<Duration> alone_ = Duration::zero();
  std::atomic<Duration> shared_ = Duration::zero();
};

}  // namespace rillet::compiler
