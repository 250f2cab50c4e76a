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
  explicit Workers(int count);
  /// Runs what is left without waiting for its time.
  ~Workers();

  void post(std::function<void()> task, Clock::time_point due = Clock::now());
  /// From now on, no task waits for its time.
  void hurry();

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<Clock::time_point, std::function<void()>> tasks_;
  bool is_hurried_ = false, is_ending_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace rillet::serve
