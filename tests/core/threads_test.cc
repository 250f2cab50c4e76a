#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <vector>

#include "core/in_child.h"
#include "core/thread_pool.h"

namespace rillet::testing {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceEvenWhenNested) {
  ThreadPool pool(3);
  for (int64_t tasks = 0; tasks < 200; ++tasks) {
    std::atomic<int64_t> total = 0;
    pool.run(tasks, [&](int64_t task, int /*thread*/) {
      pool.run(2, [&](int64_t /*inner*/, int /*thread*/) { total += task; });
    });
    ASSERT_EQ(total, tasks * (tasks - 1));
  }
}

TEST(ThreadPool, GivesManyCallersEachTaskOnceAndThreadNumbersOfTheirOwn) {
  constexpr int kThreads = 7;
  ThreadPool pool(kThreads);
  const auto call = [&] {
    for (int64_t tasks = 0; tasks < 100; ++tasks) {
      std::vector<int> runs(tasks);
      std::array<std::atomic<int>, kThreads> users{};
      pool.run(tasks, [&](int64_t task, int thread) {
        EXPECT_EQ(++users.at(thread), 1);
        ++runs[task];
        --users.at(thread);
      });
      EXPECT_EQ(runs, std::vector(tasks, 1));
    }
  };
  const std::array callers = {std::jthread(call), std::jthread(call), std::jthread(call)};
}

// Runs two tasks, each of which waits until `wanted` have arrived. So each takes a thread.
bool tasks_meet(ThreadPool& pool, std::atomic<int>& arrived, int wanted) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::atomic<int> met = 0;
  pool.run(2, [&](int64_t /*task*/, int /*thread*/) {
    ++arrived;
    while (arrived < wanted && std::chrono::steady_clock::now() < deadline)
      std::this_thread::yield();
    if (arrived == wanted) ++met;
  });
  return met == 2;
}

bool two_tasks_meet(ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  return tasks_meet(pool, arrived, 2);
}

TEST(ThreadPool, GivesTwoCallersWorkersAtOnce) {
  ThreadPool pool(4);
  std::atomic<int> arrived = 0;
  const std::jthread other([&] { EXPECT_TRUE(tasks_meet(pool, arrived, 4)); });
  EXPECT_TRUE(tasks_meet(pool, arrived, 4));
}

#ifndef RILLET_THREAD_SANITIZER  // It allows a child no threads.
TEST(ThreadPool, HasWorkersInAForkedChild) {
  ThreadPool& pool = ThreadPool::shared(11);  // Of a size that no other test has callers for.
  ASSERT_TRUE(two_tasks_meet(pool));
  EXPECT_TRUE(holds_in_child([&] { return two_tasks_meet(pool); }));
  EXPECT_TRUE(two_tasks_meet(pool));
}
#endif

TEST(ThreadPool, HasAnOverheadThatIsLinearInTheWidthOfAJob) {
  for (const int threads : {2, 8, 64}) {
    ThreadPool pool(threads);
    for (const int64_t tasks : {2, 5, 64, 1000}) {
      const auto [width, idle_claims] = pool.run(tasks, [](int64_t /*task*/, int /*thread*/) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      });
      EXPECT_EQ(width, std::min<int64_t>(tasks, threads));
      // The caller ends each share, and a worker its own, those that it helped with, and one more.
      EXPECT_LE(idle_claims, 3 * width + tasks) << threads << " threads";
    }
  }
}

TEST(ThreadPool, LeavesACoreToACallerWithoutAJob) {
  ThreadPool pool(4);
  const auto width = [&] { return pool.run(8, [](int64_t /*task*/, int /*thread*/) {}).width; };
  EXPECT_EQ(width(), 4);
  const ThreadPool::Caller computing_alone(pool);
  EXPECT_EQ(std::async(std::launch::async, width).get(), 2);
}

TEST(ThreadPool, UsesNoProcessorWhenIdle) {
  ThreadPool pool(4);
  ASSERT_TRUE(two_tasks_meet(pool));
  const auto is_idle = [] {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return std::clock() - before < CLOCKS_PER_SEC / 200;
  };
  EXPECT_TRUE(is_idle() || is_idle() || is_idle() || is_idle());
}

}  // namespace
}  // namespace rillet::testing
