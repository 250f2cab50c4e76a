#include "compiler/loops/pool_choice.h"

#include <algorithm>

namespace rillet::compiler {
namespace {

// A longer turn always gains.
constexpr std::chrono::microseconds kLongTurn(30);
// The slower way is tried so seldom that it adds about 2% to the mean.
constexpr uint32_t kRunsBetweenTrials = 32;

}  // namespace

bool PoolChoice::goes_alone() {
  const Duration shared = shared_;
  if (shared > kLongTurn) return false;
  const bool is_trial = ++runs_ % kRunsBetweenTrials == 0;
  return (alone_.load() < shared) != is_trial;
}

void PoolChoice::record(bool went_alone, Duration turn) {
  std::atomic<Duration>& estimate = went_alone ? alone_ : shared_;
  const Duration before = estimate;
  // It rises slowly, so that one interrupted run does not change the choice.
  estimate = before == Duration::zero() ? turn : std::min(turn, before + before / 8);
}

}  // namespace rillet::compiler
