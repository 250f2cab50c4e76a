#include "core/thread_pool.h"

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "core/check.h"
#include "core/memory.h"
#include "core/system.h"

namespace rillet {
namespace {

// Long enough to bridge the single-threaded steps of a run, since waking costs about 50 µs.
constexpr std::chrono::microseconds kSpinTime(500);
constexpr int kMaxThreads = 1024;

// Spins for a while, and says whether `done` came true.
template <class Predicate>
bool spin_until(const Predicate& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int turn = 0; turn < 64; ++turn) {
      if (done()) return true;
      system::relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

// A job is open while `epoch_` is odd. A worker announces itself in `inside_` before it looks, and
// the caller closes the job before it waits for `inside_` to empty. So the caller never waits for
// a worker that is asleep or descheduled unless that one holds a task.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : shares_(threads) {}

  ~Workers() {
    stopping_ = true;
    epoch_ += 2;
    epoch_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // False if another job is running.
  bool try_run(int64_t tasks, const void* context, Task task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start_threads();
    context_ = context;
    task_ = task;
    const auto count = static_cast<int64_t>(shares_.size());
    for (int64_t i = 0; i < count; ++i) {
      shares_[i].next.store((tasks * i + count - 1) / count, std::memory_order_relaxed);
      shares_[i].end = (tasks * (i + 1) + count - 1) / count;
    }
    ++epoch_;
    if (sleepers_ > 0) epoch_.notify_all();
    work(0);
    ++epoch_;
    while (!spin_until([&] { return inside_ == 0; })) std::this_thread::yield();
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct alignas(kBufferAlignment) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void start_threads() {
    if (started_) return;
    started_ = true;
    try {
      for (int id = 1; id < std::ssize(shares_); ++id)
        threads_.emplace_back([=, this] { serve(id); });
    } catch (const std::exception&) {
      return;  // The threads that did start take over the shares of the rest.
    }
  }

  void work(int thread) {
    for (size_t offset = 0; offset < shares_.size(); ++offset) {
      Share& share = shares_[(thread + offset) % shares_.size()];
      for (int64_t task = share.next++; task < share.end; task = share.next++) {
        task_(context_, task, thread);
      }
    }
  }

  void serve(int thread) {
    const system::FlushDenormals flush;
    uint32_t seen = 0;
    while (!stopping_) {
      if (!spin_until([&] { return epoch_ != seen; })) {
        ++sleepers_;
        epoch_.wait(seen);
        --sleepers_;
      }
      seen = epoch_;
      if (seen % 2 == 0) continue;
      ++inside_;
      if (epoch_ == seen) work(thread);
      --inside_;
    }
  }

  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  const void* context_ = nullptr;
  Task task_ = nullptr;
  bool started_ = false;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> inside_ = 0;
  std::atomic<uint32_t> epoch_ = 0;
};

class ThreadPool::Registry {
 public:
  static Registry& instance() {
    // Never destroyed: a run may still be going on in another thread when the process exits.
    static auto* const registry = new Registry;
    return *registry;
  }

  ThreadPool& of_size(int threads) {
    const std::lock_guard lock(mutex_);
    return pools_.try_emplace(threads, threads).first->second;
  }

 private:
  Registry() {
    system::at_fork({.before = [] { instance().mutex_.lock(); },
                     .in_parent = [] { instance().mutex_.unlock(); },
                     .in_child = [] { instance().replace_workers(); }});
  }

  // A child has none of its parent's threads, so the old workers can be neither used nor joined.
  void replace_workers() {
    const std::lock_guard lock(mutex_, std::adopt_lock);
    for (auto& [threads, pool] : pools_) {
      std::ignore = pool.workers_.release();
      pool.workers_ = std::make_unique<Workers>(threads);
    }
  }

  std::mutex mutex_;
  std::map<int, ThreadPool> pools_;
};

ThreadPool& ThreadPool::shared(int threads) {
  require(threads >= 0 && threads <= kMaxThreads,
          "the number of threads must be from 0 to {}, got {}", kMaxThreads, threads);
  static const int cores = system::usable_cores();
  return Registry::instance().of_size(threads == 0 ? cores : threads);
}

ThreadPool::ThreadPool(int threads)
    : threads_(threads), workers_(std::make_unique<Workers>(threads)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::share(int64_t tasks, const void* context, Task task) {
  if (workers_->try_run(tasks, context, task)) return;
  for (int64_t index = 0; index < tasks; ++index) task(context, index, 0);
}

}  // namespace rillet
