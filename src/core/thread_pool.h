#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

namespace rillet {

/// Shares numbered tasks between the calling thread and workers that start on first use.
class ThreadPool {
  class Workers;

 public:
  /// While it lives, this thread counts as a caller that needs its core, with or without a job.
  class Caller {
   public:
    explicit Caller(ThreadPool& pool);
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

   private:
    Workers* workers_ = nullptr;  // Null if the thread is counted already.
  };

  /// What sharing out a job took.
  struct Overhead {
    /// The threads that were offered work, the caller among them.
    int64_t width = 1;
    /// The attempts to claim a task that found none left.
    int64_t idle_claims = 0;
  };

  /// The process-wide pool of this size, counting the caller. 0 means one for each usable core.
  static ThreadPool& shared(int threads);

  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `body(task, thread)` for each task in [0, tasks), and returns when all are done.
  /// `thread` is below `threads()` and tells concurrent calls apart, for scratch memory.
  /// Each thread starts on its own contiguous share of the tasks, so that consecutive steps find
  /// their data in its cache, and then helps with the others. Calls that overlap get equal parts
  /// of the threads, and in a nested one the caller does everything. `body` must not throw.
  template <class Body>
  Overhead run(int64_t tasks, const Body& body) {
    if (tasks <= 1 || threads_ == 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task, 0);
      return {};
    }
    return share(tasks, &body, [](const void* context, int64_t task, int thread) {
      (*static_cast<const Body*>(context))(task, thread);
    });
  }

  /// Calls `body(begin, end, thread)` for pieces of [0, count) that are `grain` long.
  template <class Body>
  void run_ranges(int64_t count, int64_t grain, const Body& body) {
    run((count + grain - 1) / grain, [&](int64_t task, int thread) {
      body(task * grain, std::min(count, (task + 1) * grain), thread);
    });
  }

 private:
  using Task = void (*)(const void* context, int64_t task, int thread);
  class Registry;

  Overhead share(int64_t tasks, const void* context, Task task);

  int threads_;
  std::unique_ptr<Workers> workers_;
};

/// While it lives, it runs this thread's jobs in place of any pool, to see how work is split.
class JobObserver {
 public:
  JobObserver();
  JobObserver(const JobObserver&) = delete;
  JobObserver& operator=(const JobObserver&) = delete;
  virtual ~JobObserver();

  virtual void run(int64_t tasks, const std::function<void(int64_t task)>& body) = 0;
};

}  // namespace rillet
