#include "rillet/progress.h"

#include <sstream>

#include "api/tensor_checks.h"

namespace rillet::testing {
namespace {

TEST(ProgressBar, WritesFourPlainLinesWithRunningMeans) {
  std::stringstream out;
  ProgressBar bar(100, {.label = "epoch 1", .stream = &out});
  for (int step = 1; step <= 100; ++step) bar.advance({{"loss", static_cast<double>(step)}});
  std::vector<std::string> lines;
  for (std::string line; std::getline(out, line);) lines.push_back(line);
  using ::testing::MatchesRegex;
  EXPECT_THAT(lines, ::testing::ElementsAre(
                         MatchesRegex("epoch 1  25/100  loss 13.0000  [0-9.]+/s  [0-9.]+ s left"),
                         MatchesRegex("epoch 1  50/100  loss 25.5000 .*"),
                         MatchesRegex("epoch 1  75/100  loss 38.0000 .*"),
                         MatchesRegex("epoch 1 100/100  loss 50.5000  [0-9.]+/s  [0-9.]+ s")));
  EXPECT_FAILS(bar.advance(), "only 100 steps");
}

}  // namespace
}  // namespace rillet::testing
