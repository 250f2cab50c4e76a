#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "core/options.h"

namespace rillet::serve {

/// Threads that run tasks in the order in which those fall due. A task must not throw.
class Workers {
 public:
  /// Tasks that share a core evict each other's data. So the `spare` threads start one only when
  /// the others have been on theirs for long.
  explicit Workers(int count, int spare = 0);
  /// Runs what is left without waiting for its time.
  ~Workers();

  void post(std::function<void()> task, Clock::time_point due = Clock::now());
  /// From now on, no task waits for its time.
  void hurry();

 private:
  void work();
  Clock::time_point next_start() const;
  void run_first(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<Clock::time_point, std::function<void()>> tasks_;
  bool is_hurried_ = false, is_ending_ = false;
  /// How many more tasks may start at once. It is negative while spare threads work.
  int free_places_;
  Clock::time_point spares_wait_until_;
  std::vector<std::jthread> threads_;
};

}  // namespace rillet::serve
