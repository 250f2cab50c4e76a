#include "compiler/loops/pool_choice.h"

#include <gtest/gtest.h>

namespace rillet::compiler {
namespace {

using namespace std::chrono_literals;

// How many of 320 runs go alone, if a turn takes this long each way.
int runs_alone(PoolChoice& choice, PoolChoice::Duration alone, PoolChoice::Duration shared) {
  int count = 0;
  for (int run = 0; run < 320; ++run) {
    const bool goes_alone = choice.goes_alone();
    choice.record(goes_alone, goes_alone ? alone : shared);
    count += goes_alone ? 1 : 0;
  }
  return count;
}

TEST(PoolChoice, FollowsTheFasterWay) {
  PoolChoice choice;
  EXPECT_LT(runs_alone(choice, 3us, 2us), 16);
  EXPECT_GT(runs_alone(choice, 3us, 5us), 300);
  EXPECT_LT(runs_alone(choice, 3us, 2us), 48);
}

TEST(PoolChoice, NeverTriesLongTurnsAlone) {
  PoolChoice choice;
  EXPECT_EQ(runs_alone(choice, 2ms, 1ms), 0);
}

}  // namespace
}  // namespace rillet::compiler
