// What lets a process fork while other threads are inside Rillet.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

namespace rillet {

/// Starts at 1, and is larger in a forked child than in its parent.
inline constinit std::atomic<uint32_t> fork_generation = 1;

/// Marks work that a child must not find half done. While one lives, a fork in another thread
/// waits. It gives up after ten seconds, since that work may in turn be waiting for the thread that
/// forks.
class DelayFork {
 public:
  DelayFork() {
    give_way();
    begin();
  }
  DelayFork(const DelayFork&) = delete;
  DelayFork& operator=(const DelayFork&) = delete;
  ~DelayFork() { end(); }

  /// Lets a waiting fork go first, so that busy threads cannot keep it waiting for ever.
  static void give_way();
  static void begin();
  static void end();
  /// For a thread that only works while another one delays forks on its behalf.
  static void leave_to_others();
};

/// While it lives, this thread delays no fork: it runs the user's code, and all of Rillet's is
/// whole.
class AllowFork {
 public:
  AllowFork();
  AllowFork(const AllowFork&) = delete;
  AllowFork& operator=(const AllowFork&) = delete;
  ~AllowFork();

 private:
  int depth_;
};

/// A mutex or a condition variable, which a child makes anew: the threads that held it, or waited
/// for it, do not exist there.
template <class T>
class PerProcess {
 public:
  T& get() {
    const uint32_t now = fork_generation.load(std::memory_order_relaxed);
    if (generation_.load(std::memory_order_acquire) != now) [[unlikely]]
      renew(now);
    return object_;
  }
  T* operator->() { return &get(); }
  /// For undoing what was done to the object, perhaps before a fork.
  T& as_it_is() { return object_; }

  PerProcess() : object_() {}
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() { get().~T(); }

 private:
  void renew(uint32_t now) {
    if (renewed_for_.exchange(now) != now) {
      std::construct_at(&object_);
      generation_ = now;
    }
    while (generation_ != now) std::this_thread::yield();
  }

  union {
    T object_;
  };
  std::atomic<uint32_t> generation_ = fork_generation.load(std::memory_order_relaxed);
  std::atomic<uint32_t> renewed_for_ = 0;
};

}  // namespace rillet
