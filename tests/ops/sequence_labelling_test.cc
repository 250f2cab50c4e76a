#include <cmath>

#include "api/tensor_checks.h"
#include "rillet/math.h"
#include "rillet/operation.h"

namespace rillet::testing {
namespace {

// Two frames, each 0.4 for the only label and 0.6 for the blank. The likeliest alignment is two
// blanks, with 0.36, but the three alignments of the label add up to 0.64.
Tensor two_frames() { return log(Tensor::of({0.4, 0.6, 0.4, 0.6}, {2, 1, 2})); }

Tensor loss_of(const std::vector<int32_t>& labels, const Attrs& attrs = {}) {
  const auto count = static_cast<int64_t>(labels.size());
  const Tensor places = counting({count, 1}) * Tensor::of({0, 1});
  const std::vector<Tensor> inputs = {two_frames(), cast(places, DType::int64), Tensor::of(labels),
                                      Tensor::of({2})};
  return operation("CTCLoss", inputs, attrs).output(0);
}

TEST(CtcLoss, AddsUpAllAlignments) {
  EXPECT_NEAR(loss_of({0}).item<double>(), -std::log(0.64), 1e-12);
  EXPECT_TRUE(std::isinf(loss_of({0, 0}).item<double>()));
  EXPECT_NEAR(loss_of({0, 0}, {{"ctc_merge_repeated", false}}).item<double>(), -std::log(0.16),
              1e-12);
  EXPECT_EQ(loss_of({0, 0, 0}, {{"ignore_longer_outputs_than_inputs", true}}).item<double>(), 0);
}

TEST(CtcLoss, RefusesLabelsThatDoNotFit) {
  EXPECT_FAILS(loss_of({0, 0, 0}), "has 3 labels, but only 2 frames");
  EXPECT_FAILS(loss_of({1, 0}), "follows a blank");
  EXPECT_FAILS(loss_of({-1}), "cannot be negative");
}

TEST(CtcDecoders, DifferWhereAlignmentsAddUp) {
  const std::vector<Tensor> inputs = {two_frames(), Tensor::of({2})};
  EXPECT_TENSOR(operation("CTCGreedyDecoder", inputs).output(2), "int64[2] [1 0]");
  const Operation search =
      operation("CTCBeamSearchDecoder", inputs, {{"beam_width", 2}, {"top_paths", 1}});
  EXPECT_TENSOR(search.output(1), "int64[1] [0]");
  EXPECT_NEAR(search.output(3).item<double>(), std::log(0.64), 1e-12);
  EXPECT_FAILS(operation("CTCGreedyDecoder", {two_frames(), Tensor::of({3})}),
               "sequence_length[0] must be in [0, 2], got 3");
}

TEST(EditDistance, ComparesEachRow) {
  // [[1 2 3], [], [7]] against [[2 4], [5], []].
  const std::vector<Tensor> inputs = {Tensor::of<int64_t>({0, 0, 0, 1, 0, 2, 2, 0}, {4, 2}),
                                      Tensor::of({1, 2, 3, 7}),
                                      Tensor::of<int64_t>({3, 3}),
                                      Tensor::of<int64_t>({0, 0, 0, 1, 1, 0}, {3, 2}),
                                      Tensor::of({2, 4, 5}),
                                      Tensor::of<int64_t>({3, 2})};
  EXPECT_THAT(call("EditDistance", inputs, {{"normalize", false}}).to_vector<float>(),
              ::testing::ElementsAre(2, 1, 1));
  EXPECT_THAT(call("EditDistance", inputs).to_vector<float>(),
              ::testing::ElementsAre(1, 1, INFINITY));
}

}  // namespace
}  // namespace rillet::testing
