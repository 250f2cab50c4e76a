// Ops that run on the host share their work among threads too.
#include <gmock/gmock.h>

#include "core/memory_budget.h"
#include "core/parallel.h"
#include "core/thread_pool.h"
#include "rillet/rillet.h"
#include "runtime/shared_model.h"

namespace rillet::testing {
namespace {

TEST(ParallelFor, ThrowsTheFirstErrorAndKeepsTheBudget) {
  ThreadPool pool(4);
  const PoolScope threads(pool);
  const auto budget = std::make_shared<MemoryBudget>(1000);
  const BudgetScope charged(budget);
  const auto loop = [&] {
    parallel_for(1000, ItemCost(5000), [&](int64_t i) {
      EXPECT_EQ(BudgetScope::current(), budget);
      require(i < 240, "item {}", i);
    });
  };
  for (int attempt = 0; attempt < 20; ++attempt)
    EXPECT_THAT(loop, ::testing::ThrowsMessage<Error>(::testing::StrEq("item 240")));
}

struct CountedTasks : JobObserver {
  void run(int64_t tasks, const std::function<void(int64_t)>& body) override {
    most = std::max(most, tasks);
    for (int64_t task = tasks; task-- > 0;) body(task);
  }
  int64_t most = 0;
};

void expect_shared(const Tensor& x, const std::function<Tensor(const Tensor&)>& op) {
  const Tensor alone = function(op, {.runtime = {.threads = 1}})(x);
  const auto shared = function(op, {.runtime = {.threads = 5}});
  EXPECT_TRUE(same_bits(shared(x), alone));
  CountedTasks counted;
  EXPECT_TRUE(same_bits(shared(x), alone));
  EXPECT_GE(counted.most, 32);
}

TEST(HostThreads, GiveTheSameBitsAsOne) {
  expect_shared(whole_numbers({1023, 256}), [](const Tensor& x) { return rfft(x, {256}); });
  expect_shared(cast(whole_numbers({256, 24, 24}), DType::float64),
                [](const Tensor& x) { return linalg::qr(x).r; });
  expect_shared(call("AsString", {whole_numbers({4000})}), [](const Tensor& x) {
    return call("StaticRegexFullMatch", {x}, {{"pattern", "-.*"}});
  });
}

}  // namespace
}  // namespace rillet::testing
