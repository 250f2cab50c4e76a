#include "core/workers.h"

namespace rillet::serve {

Workers::Workers(int count) {
  for (int index = 0; index < count; ++index) threads_.emplace_back([this] { work(); });
}

Workers::~Workers() {
  const std::lock_guard lock(mutex_);
  is_hurried_ = is_ending_ = true;
  changed_.notify_all();
}

void Workers::hurry() {
  const std::lock_guard lock(mutex_);
  is_hurried_ = true;
  changed_.notify_all();
}

void Workers::post(std::function<void()> task, Clock::time_point due) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.emplace(due, std::move(task));
  }
  changed_.notify_one();
}

void Workers::work() {
  std::unique_lock lock(mutex_);
  while (!is_ending_ || !tasks_.empty()) {
    if (tasks_.empty()) {
      changed_.wait(lock);
    } else if (const auto due = tasks_.begin()->first; !is_hurried_ && due > Clock::now()) {
      changed_.wait_until(lock, due);
    } else {
      auto task = tasks_.extract(tasks_.begin());
      const bool has_more = !tasks_.empty();
      lock.unlock();
      // This thread may have been the one that was waiting for the next task's time.
      if (has_more) changed_.notify_one();
      task.mapped()();
      task = {};
      lock.lock();
    }
  }
}

}  // namespace rillet::serve
