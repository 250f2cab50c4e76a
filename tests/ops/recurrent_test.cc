#include "api/numeric_checks.h"

namespace rillet::testing {
namespace {

constexpr int kState = 1;
constexpr int kOutput = 6;

/// x, cs_prev, h_prev, w, wci, wcf, wco and b, for a batch of 2 with 3 inputs and 2 units.
std::vector<Tensor> lstm_inputs(const Shape& x) {
  std::vector<Tensor> inputs;
  for (const Shape& shape : std::vector<Shape>{x, {2, 2}, {2, 2}, {5, 8}, {2}, {2}, {2}, {8}}) {
    inputs.push_back(0.5 * noise(shape, static_cast<int>(inputs.size())));
  }
  return inputs;
}

Operation run_sequence(std::vector<Tensor> inputs) {
  inputs.insert(inputs.begin(), Tensor::scalar<int64_t>(3));
  return operation("BlockLSTM", inputs, {{"use_peephole", true}});
}

TEST(BlockLstm, RepeatsTheCellAndThenGivesZeros) {
  std::vector<Tensor> inputs = lstm_inputs({4, 2, 3});
  const std::vector<Tensor> outputs = unstack(run_sequence(inputs).output(kOutput));
  const std::vector<Tensor> steps = unstack(inputs[0]);
  for (int time = 0; time < 3; ++time) {
    inputs[0] = steps[time];
    const Operation cell = operation("LSTMBlockCell", inputs, {{"use_peephole", true}});
    inputs[1] = cell.output(kState);
    inputs[2] = cell.output(kOutput);
    EXPECT_NUMBERS(outputs[time], numbers(inputs[2]));
  }
  EXPECT_NUMBERS(outputs[3], {0, 0, 0, 0});
}

TEST(BlockLstm, RefusesWhatDoesNotFit) {
  EXPECT_FAILS(run_sequence(lstm_inputs({2, 2, 3})), "seq_len_max must be in [0, 2]");
  EXPECT_FAILS(run_sequence(lstm_inputs({4, 2, 4})), "shape of w");
}

}  // namespace
}  // namespace rillet::testing
