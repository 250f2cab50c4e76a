#include "core/array.h"

#include <gtest/gtest.h>

#include <atomic>
#include <numeric>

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

class Eviction : public ::testing::Test {
 protected:
  static Array ramp() {
    Array array(DType::int32, {1 << 15});
    std::iota(array.mutable_data<int32_t>().begin(), array.mutable_data<int32_t>().end(), 0);
    return array;
  }
  void SetUp() override { weight_.restamp(); }
  void evict() {
    weight_.evict([this] {
      ++recoveries_;
      return ramp();
    });
  }

  Array weight_ = ramp();
  int recoveries_ = 0;
};

TEST_F(Eviction, IsUndoneForAllCopiesByTheFirstReader) {
  const Array copy = weight_.reshaped({2, 1 << 14});
  evict();
  EXPECT_EQ(copy.data<int32_t>()[77], 77);
  evict();
  EXPECT_EQ(weight_.raw(), copy.raw());
  EXPECT_EQ(recoveries_, 1);
}

TEST_F(Eviction, OutlastsABorrower) {
  EXPECT_EQ(weight_.borrow().data<int32_t>()[5], 5);
  evict();
  EXPECT_TRUE(identical(weight_.borrow(), ramp()));
  EXPECT_EQ(weight_.view(9, {}).item<int32_t>(), 9);
  EXPECT_EQ(recoveries_, 2);
}

TEST_F(Eviction, SparesElementsThatAreInUse) {
  {
    const Array borrowed = weight_.borrow();
    EXPECT_FALSE(weight_.is_exclusive());
    evict();
  }
  EXPECT_TRUE(weight_.is_exclusive());
  const void* address = weight_.raw();
  evict();
  EXPECT_EQ(weight_.raw(), address);
  EXPECT_EQ(recoveries_, 0);
}

}  // namespace
}  // namespace rillet
