// Forks while other threads are inside Rillet.
#include <latch>
#include <thread>

#include "api/tensor_checks.h"
#include "core/in_child.h"
#include "rillet/rillet.h"

namespace rillet::testing {
namespace {

TEST(Fork, LeavesNoLockHeldAndNoUpdateHalfDone) {
  const Variable counts(zeros({256, 1024}));
  const auto step =
      function([&](const Tensor& x) { return counts.assign_add(broadcast_to(x, {256, 1024})), x; });
  const auto keep_busy = [&](const std::stop_token& stop) {
    for (int64_t size = 1; !stop.stop_requested(); size = size % 500 + 1) {
      step(Tensor::scalar(1.0F));
      sum(ones({size, 100}));  // New shapes use the caches' locks.
    }
  };
  const std::array threads = {std::jthread(keep_busy), std::jthread(keep_busy)};
  for (int child = 0; child < 30; ++child) {
    ASSERT_TRUE(holds_in_child([&] {
      step(Tensor::scalar(1.0F));
      return min(counts).item<float>() == max(counts).item<float>() &&
             sum(ones({child + 1000})).item<float>() == static_cast<float>(child + 1000);
    }));
  }
}

TEST(Fork, DoesNotWaitForATraceAndTheChildMakesItsOwn) {
  std::latch is_tracing(1);
  std::latch has_forked(1);
  std::atomic<int> traces = 0;
  const auto twice = function([&](const Tensor& x) {
    if (++traces == 1) {
      is_tracing.count_down();
      has_forked.wait();
    }
    return 2 * x;
  });
  const std::jthread tracer([&] { twice(Tensor::scalar(1.0F)); });
  is_tracing.wait();
  EXPECT_TRUE(holds_in_child([&] { return twice(Tensor::scalar(3.0F)).item<float>() == 6; }));
  has_forked.count_down();
}

TEST(Fork, RefusesTheParentsPrefetchingReader) {
  const Dataset numbers = Dataset::from_tensors({{"x", range(100)}}).prefetch(2);
  std::optional<DatasetReader> reader(numbers);
  ASSERT_TRUE(reader->next());
  EXPECT_TRUE(holds_in_child([&] {
    try {
      reader->next();
    } catch (const Error& error) {
      reader.reset();
      return error.code() == ErrorCode::failed_precondition && DatasetReader(numbers).next();
    }
    return false;
  }));
}

}  // namespace
}  // namespace rillet::testing
