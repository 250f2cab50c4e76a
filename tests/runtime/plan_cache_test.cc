#include "runtime/plan_cache.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "rillet/limits.h"

namespace rillet::testing {
namespace {

class PlanCache : public ::testing::Test {
 protected:
  static constexpr int64_t kSegmentBytes = 1 << 20;

  PlanCache() { set_limits({.plan_cache_bytes = 8 * kSegmentBytes + kSegmentBytes / 2}); }
  ~PlanCache() override { set_limits({}); }

  /// Runs a segment that is specialised on a large value of this size.
  void run(SiteSegments& site, int64_t size) {
    const Array value = Array::zeros(DType::uint8, {kSegmentBytes + size});
    Frame frame;
    frame.set(0, value);
    site.compile_and_run(frame, [&] {
      ++compilations;
      std::this_thread::sleep_for(compile_time);
      return Segment{.inputs = {{.type = value.type(), .value = value}}};
    });
  }

  std::atomic<int> compilations = 0;
  std::chrono::milliseconds compile_time = {};
};

TEST_F(PlanCache, HasOneBoundForAllSitesAndKeepsWhatIsUsed) {
  SiteSegments steady({0});
  SiteSegments varying({0});
  for (int64_t size = 0; size < 40; ++size) {
    run(varying, size);
    run(steady, size % 2);
    EXPECT_LE(plan_cache_bytes(), limits().plan_cache_bytes);
  }
  EXPECT_LE(compilations, 40 + 4);
  compilations = 0;
  run(varying, 38);
  EXPECT_EQ(compilations, 0);
  run(varying, 0);
  run(varying, 1);
  EXPECT_GE(compilations, 1);  // A site may keep one old segment beyond the bound.
}

TEST_F(PlanCache, KeepsAModelThatIsLargerThanItself) {
  std::list<SiteSegments> sites;
  for (int i = 0; i < 20; ++i) sites.emplace_back(std::vector<Slot>{0});
  for (int call = 0; call < 3; ++call) {
    for (SiteSegments& site : sites) run(site, 0);
  }
  EXPECT_EQ(compilations, 20);
  sites.clear();
  EXPECT_LT(plan_cache_bytes(), kSegmentBytes);
}

TEST_F(PlanCache, CompilesOnceForCallersThatMissTogether) {
  compile_time = std::chrono::milliseconds(20);
  SiteSegments site({0});
  std::latch start(8);
  {
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < 8; ++caller) {
      callers.emplace_back([&, caller] {
        start.arrive_and_wait();
        run(site, caller % 2);
      });
    }
  }
  EXPECT_EQ(compilations, 2);
}

TEST_F(PlanCache, IsEvictedFromWhileOtherSitesRunAndEnd) {
  SiteSegments shared({0});
  const auto call = [&] {
    for (int64_t size = 0; size < 30; ++size) {
      SiteSegments own({0});
      run(own, size);
      run(shared, size % 12);
    }
  };
  {
    const std::array callers = {std::jthread(call), std::jthread(call), std::jthread(call)};
  }
  EXPECT_LE(plan_cache_bytes(), limits().plan_cache_bytes);
}

}  // namespace
}  // namespace rillet::testing
