// The locks of the whole library. A forked child finds none of them held, and what they guard
// whole.
#pragma once

#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#include "core/fork.h"

namespace rillet {

/// A thread that only waits for the lock delays no fork.
template <class StandardMutex>
class ForkSafe {
 public:
  void lock() {
    DelayFork::give_way();
    mutex_->lock();
    DelayFork::begin();
  }
  void unlock() {
    mutex_.as_it_is().unlock();
    DelayFork::end();
  }

  void lock_shared() {
    DelayFork::give_way();
    mutex_->lock_shared();
    DelayFork::begin();
  }
  void unlock_shared() {
    mutex_.as_it_is().unlock_shared();
    DelayFork::end();
  }

 private:
  PerProcess<StandardMutex> mutex_;
};

using Mutex = ForkSafe<std::mutex>;
using RecursiveMutex = ForkSafe<std::recursive_mutex>;
using SharedMutex = ForkSafe<std::shared_mutex>;
using Condition = PerProcess<std::condition_variable_any>;

}  // namespace rillet
