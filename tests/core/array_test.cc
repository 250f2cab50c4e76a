#include "core/array.h"

#include <gtest/gtest.h>

#include <atomic>

#include "core/thread_pool.h"

namespace rillet {
namespace {

TEST(Shape, GrowsPastItsInlineStorage) {
  Shape shape;
  for (int64_t size = 1; size <= 9; ++size) shape.push_back(size);
  EXPECT_EQ(to_string(shape), "[1,2,3,4,5,6,7,8,9]");
  EXPECT_EQ(shape.dim(-1), 9);
  EXPECT_EQ(shape.slice(7, 9), (Shape{8, 9}));
}

TEST(Shape, MayBePartlyKnown) {
  const Shape shape{kUnknownDim, 3};
  EXPECT_EQ(to_string(shape), "[?,3]");
  EXPECT_EQ(shape.num_elements(), kUnknownDim);
  EXPECT_TRUE(shape.is_compatible_with({5, 3}));
  EXPECT_TRUE(shape.is_compatible_with(Shape::unknown()));
  EXPECT_FALSE(shape.is_compatible_with({5, 4}));
}

TEST(Array, RefusesSizesThatOverflow) {
  EXPECT_THROW(Array(DType::float32, {INT64_MAX / 2, 4}), Error);
  EXPECT_THROW(Array(DType::float32, {INT64_MAX / 2}), Error);
  EXPECT_THROW(Array(DType::float32, {-2}), Error);
}

TEST(Array, IsExclusiveOnlyIfOwnedAndUnshared) {
  const Array owned = Array::zeros(DType::float32, {4});
  EXPECT_TRUE(owned.is_exclusive());
  const Array view = owned.view(2, {2});
  EXPECT_FALSE(owned.is_exclusive());
  EXPECT_FALSE(Array::wrap(view.type(), view.raw()).is_exclusive());
}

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

}  // namespace
}  // namespace rillet
