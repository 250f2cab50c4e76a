#include "ops/support/key_index.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace rillet::ops {
namespace {

using ::testing::ElementsAre;

TEST(KeyIndex, FollowsAPlainListThroughInsertionsAndRemovals) {
  for (const int64_t width : {1, 2}) {
    std::mt19937 random(width);
    KeyIndex index({DType::int64, {width}});
    Ints plain;
    for (int step = 0; step < 5000; ++step) {
      const auto key = static_cast<int64_t>(random() % 300) << 20U;
      const Keys keys(Array::from_ints(DType::int64, Ints(width, key)), 1);
      const int64_t place = std::ranges::find(plain, key) - plain.begin();
      const bool is_there = place < std::ssize(plain);
      ASSERT_EQ(index.find(keys, 0), is_there ? place : KeyIndex::kAbsent);
      if (random() % 2 == 0) {
        ASSERT_EQ(index.insert(keys, 0), place);
        if (!is_there) plain.push_back(key);
      } else if (index.remove(keys, 0) != KeyIndex::kAbsent) {
        plain[place] = plain.back();
        plain.pop_back();
      }
      ASSERT_EQ(index.size(), plain.size());
    }
  }
}

TEST(KeyIndex, ZerosAreOneKeyAndEachNanIsItsOwn) {
  Array numbers(DType::float32, {5});
  std::ranges::copy(std::array{0.0F, NAN, -0.0F, NAN, 1.0F}, numbers.mutable_data<float>().begin());
  EXPECT_THAT(KeyIndex({DType::float32, {}}).insert(Keys(numbers, 5)), ElementsAre(0, 1, 0, 2, 3));
}

}  // namespace
}  // namespace rillet::ops
