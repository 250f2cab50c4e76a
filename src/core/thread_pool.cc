#include "core/thread_pool.h"

#include <atomic>
#include <chrono>
#include <map>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/memory.h"
#include "core/mutex.h"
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

// A contiguous part of a job's tasks. The shares of one job form a ring.
struct Share {
  using Task = void (*)(const void* context, int64_t task, int thread);

  // Returns whether any task was left.
  bool drain(int thread) {
    const int64_t first = next++;
    for (int64_t index = first; index < end; index = next++) task(context, index, thread);
    return first < end;
  }

  std::atomic<int64_t> next = 0;
  int64_t end = 0;
  Task task = nullptr;
  const void* context = nullptr;
  Share* neighbour = nullptr;
};

struct ThreadRole {
  bool is_caller = false;
  bool is_in_job = false;
  JobObserver* observer = nullptr;
};
constinit thread_local ThreadRole role;

// A thread that works for one job at a time. The job's caller may take back an offer that has not
// been accepted, so it never waits for a worker that is asleep or descheduled without a task.
class alignas(kBufferAlignment) Worker : public Share {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    is_stopping_ = true;
    ring();
    if (thread_.joinable()) thread_.join();
  }

  bool try_reserve() { return state_ == State::idle && change(State::idle, State::reserved); }

  void offer(int number) {
    if (!std::exchange(has_started_, true)) start();
    number_ = number;
    state_.store(State::offered, std::memory_order_release);
    ring();
  }

  void wait() {
    if (change(State::offered, State::reserved)) return;
    while (!spin_until([&] { return state_ == State::reserved; })) std::this_thread::yield();
  }

  void release() { state_.store(State::idle, std::memory_order_release); }

 private:
  enum class State : uint8_t { idle, reserved, offered, working };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void start() {
    try {
      thread_ = std::thread([this] { serve(); });
    } catch (const std::exception&) {
      return;  // The callers take over its shares.
    }
  }

  void ring() {
    ++rings_;
    if (is_asleep_) rings_.notify_one();
  }

  void serve() {
    const system::FlushDenormals flush;
    role = {.is_caller = true, .is_in_job = true};
    DelayFork::leave_to_others();
    for (uint32_t seen = 0; !is_stopping_;) {
      if (!spin_until([&] { return rings_ != seen; })) {
        is_asleep_ = true;
        rings_.wait(seen);
        is_asleep_ = false;
      }
      seen = rings_;
      if (!change(State::offered, State::working)) continue;
      // Stopping at the first finished share keeps a job's overhead linear in its width.
      drain(number_);
      for (Share* share = neighbour; share != this && share->drain(number_);)
        share = share->neighbour;
      state_.store(State::reserved, std::memory_order_release);
    }
  }

  std::atomic<State> state_ = State::idle;
  bool has_started_ = false;
  int number_ = 0;
  std::thread thread_;
  // It spins on a cache line of its own, so that it does not slow down the making of an offer.
  alignas(kBufferAlignment) std::atomic<uint32_t> rings_ = 0;
  std::atomic<bool> is_asleep_ = false;
  std::atomic<bool> is_stopping_ = false;
};

// Counts the threads that are calling. One that is between two calls still needs its core, so the
// count falls only after a while.
class alignas(kBufferAlignment) Callers {
 public:
  void enter() { ++present_; }
  void leave() { --present_; }

  int count() {
    const int present = std::max(present_.load(std::memory_order_relaxed), 1);
    const int recent = recent_.load(std::memory_order_relaxed);
    if (present == 1 && recent == 1) return 1;
    const auto now = std::chrono::steady_clock::now();
    if (present < recent && now < valid_until_.load(std::memory_order_relaxed)) return recent;
    recent_.store(present, std::memory_order_relaxed);
    valid_until_.store(now + kSpinTime, std::memory_order_relaxed);
    return present;
  }

 private:
  std::atomic<int> present_ = 0;
  std::atomic<int> recent_ = 1;
  std::atomic<std::chrono::steady_clock::time_point> valid_until_;
};

}  // namespace

class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : workers_(threads - 1) {}

  // Each caller gets an equal part of the threads, and no more than it has tasks.
  Overhead run(int64_t tasks, const void* context, Task task) {
    const int64_t fair_width = (std::ssize(workers_) + 1) / callers.count();
    alignas(kBufferAlignment) Share own;
    const int64_t width = reserve(std::min(tasks, fair_width), own);
    Share* share = &own;
    for (int64_t i = 0; i < width; ++i, share = share->neighbour) {
      share->next.store((tasks * i + width - 1) / width, std::memory_order_relaxed);
      share->end = (tasks * (i + 1) + width - 1) / width;
      share->task = task;
      share->context = context;
    }
    int number = 0;
    for_each_worker(own, [&](Worker& worker) { worker.offer(++number); });
    own.drain(0);
    for_each_worker(own, [](Worker& worker) { worker.drain(0); });
    for_each_worker(own, [](Worker& worker) { worker.wait(); });
    int64_t idle_claims = own.next - own.end;
    for_each_worker(own, [&](Worker& worker) {
      idle_claims += worker.next - worker.end;
      worker.release();
    });
    return {width, idle_claims};
  }

  Callers callers;

 private:
  // Makes a ring of `own` and idle workers, and returns its size. A lone caller always gets the
  // same ones.
  int64_t reserve(int64_t wanted, Share& own) {
    int64_t width = 1;
    Share* last = &own;
    for (auto worker = workers_.begin(); width < wanted && worker != workers_.end(); ++worker) {
      if (!worker->try_reserve()) continue;
      last = last->neighbour = &*worker;
      ++width;
    }
    last->neighbour = &own;
    return width;
  }

  static void for_each_worker(Share& own, const auto& visit) {
    // A worker that has been released may join another ring at once.
    for (Share* share = own.neighbour; share != &own;)
      visit(static_cast<Worker&>(*std::exchange(share, share->neighbour)));
  }

  std::vector<Worker> workers_;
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
    system::at_fork({.in_child = [] { instance().replace_workers(); }});
  }

  // A child has none of its parent's threads, so the old workers can be neither used nor joined.
  void replace_workers() {
    for (auto& [threads, pool] : pools_) {
      std::ignore = pool.workers_.release();
      pool.workers_ = std::make_unique<Workers>(threads);
    }
  }

  Mutex mutex_;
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

ThreadPool::Overhead ThreadPool::share(int64_t tasks, const void* context, Task task) {
  if (role.is_in_job) {
    for (int64_t index = 0; index < tasks; ++index) task(context, index, 0);
    return {};
  }
  const Caller caller(*this);
  const DelayFork for_the_workers;
  Overhead overhead;
  role.is_in_job = true;
  if (role.observer == nullptr) [[likely]] {
    overhead = workers_->run(tasks, context, task);
  } else {
    role.observer->run(tasks, [&](int64_t index) { task(context, index, 0); });
  }
  role.is_in_job = false;
  return overhead;
}

ThreadPool::Caller::Caller(ThreadPool& pool) {
  if (pool.threads_ == 1 || std::exchange(role.is_caller, true)) return;
  workers_ = pool.workers_.get();
  workers_->callers.enter();
}

ThreadPool::Caller::~Caller() {
  if (workers_ == nullptr) return;
  workers_->callers.leave();
  role.is_caller = false;
}

JobObserver::JobObserver() { role.observer = this; }
JobObserver::~JobObserver() { role.observer = nullptr; }

}  // namespace rillet
