#include "core/fork.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <utility>

#include "core/memory.h"
#include "core/system.h"

namespace rillet {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::seconds kLongestDelay(10);
constexpr std::chrono::microseconds kPollingInterval(50);

enum class Fork : uint8_t { none, waiting, under_way };
constinit std::atomic<Fork> fork_state = Fork::none;
constinit std::atomic<Clock::time_point> fork_start = Clock::time_point();
constinit std::mutex one_fork_at_a_time;

// How many threads delay a fork. They count in different cache lines, so as not to contend.
struct alignas(kBufferAlignment) DelayCount {
  std::atomic<int> threads = 0;
};
constinit std::array<DelayCount, 64> delay_counts = {};

struct ThreadDelays {
  int depth = 0;
  DelayCount* count = nullptr;
};
constinit thread_local ThreadDelays own_delays;

void count_this_thread(ThreadDelays& own) {
  static constinit std::atomic<size_t> threads_seen = 0;
  if (own.count == nullptr) own.count = &delay_counts[threads_seen++ % delay_counts.size()];
  // Either this thread sees the fork, or the fork sees this thread.
  for (++own.count->threads; fork_state == Fork::under_way; ++own.count->threads) {
    --own.count->threads;
    while (fork_state == Fork::under_way) std::this_thread::sleep_for(kPollingInterval);
  }
}

// What `count` would be without the other threads.
int own_part_of(const DelayCount& count) {
  return &count == own_delays.count && own_delays.depth > 0 ? 1 : 0;
}

void wait_for_other_threads() {
  one_fork_at_a_time.lock();
  DelayFork::begin();  // The handlers of other libraries may call Rillet.
  const Clock::time_point start = fork_start = Clock::now();
  const auto is_idle = [](const DelayCount& count) { return count.threads == own_part_of(count); };
  while (true) {
    fork_state = Fork::under_way;
    if (std::ranges::all_of(delay_counts, is_idle) || Clock::now() - start > kLongestDelay) return;
    fork_state = Fork::waiting;
    std::this_thread::sleep_for(kPollingInterval);
  }
}

void finish_fork() {
  fork_state = Fork::none;
  DelayFork::end();
  one_fork_at_a_time.unlock();
}

void start_child() {
  for (DelayCount& count : delay_counts) count.threads = own_part_of(count);
  ++fork_generation;
  finish_fork();
}

const bool kWatchesForks =
    (system::at_fork({wait_for_other_threads, finish_fork, start_child}), true);

}  // namespace

void DelayFork::give_way() {
  if (fork_state.load(std::memory_order_relaxed) == Fork::none || own_delays.depth > 0) return;
  // Not for ever, since the threads that the fork waits for may need this one.
  const Clock::time_point now = Clock::now();
  const Clock::time_point deadline = now + (now - fork_start.load()) + 20 * kPollingInterval;
  while (fork_state != Fork::none && Clock::now() < deadline)
    std::this_thread::sleep_for(kPollingInterval);
}

void DelayFork::begin() {
  ThreadDelays& own = own_delays;
  if (own.depth++ == 0) count_this_thread(own);
}

void DelayFork::end() {
  ThreadDelays& own = own_delays;
  if (--own.depth == 0) --own.count->threads;
}

void DelayFork::leave_to_others() { own_delays = {.depth = 1, .count = nullptr}; }

AllowFork::AllowFork()
    : depth_(own_delays.count != nullptr ? std::exchange(own_delays.depth, 0) : 0) {
  if (depth_ > 0) --own_delays.count->threads;
}

AllowFork::~AllowFork() {
  if (depth_ == 0) return;
  own_delays.depth = depth_;
  count_this_thread(own_delays);
}

}  // namespace rillet
