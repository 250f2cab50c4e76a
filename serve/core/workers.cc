#include "core/workers.h"

#include <algorithm>

namespace rillet::serve {
namespace {

constexpr std::chrono::milliseconds kLongTask{50};

}  // namespace

Workers::Workers(int count, int spare) : free_places_(count) {
  for (int index = 0; index < count + spare; ++index) threads_.emplace_back([this] { work(); });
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
    } else if (const auto due = next_start(); !is_hurried_ && due > Clock::now()) {
      changed_.wait_until(lock, due);
    } else {
      run_first(lock);
    }
  }
}

Clock::time_point Workers::next_start() const {
  const Clock::time_point due = tasks_.begin()->first;
  return free_places_ > 0 ? due : std::max(due, spares_wait_until_);
}

void Workers::run_first(std::unique_lock<std::mutex>& lock) {
  auto task = tasks_.extract(tasks_.begin());
  const bool has_more = !tasks_.empty();
  const bool is_spare = --free_places_ < 0;
  if (!is_spare) spares_wait_until_ = Clock::now() + kLongTask;
  lock.unlock();
  // This thread may have been the one that was waiting for the next task's time.
  if (has_more) changed_.notify_one();
  task.mapped()();
  task = {};
  lock.lock();
  ++free_places_;
  if (!is_spare) spares_wait_until_ = Clock::now() + kLongTask;
}

}  // namespace rillet::serve
