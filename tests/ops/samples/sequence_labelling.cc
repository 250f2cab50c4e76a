#include "ops/op_samples.h"
#include "rillet/operation.h"

namespace rillet::testing {
namespace {

std::vector<OpSample> sequence_labelling_table() {
  const Tensor logits = sample({4, 2, 4});
  const Tensor frames = ints({4, 3});
  const Tensor places = Tensor::of<int64_t>({0, 0, 0, 1, 1, 0}, {3, 2});
  const Tensor labels = ints({1, 1, 2});
  const Tensor shape = Tensor::of<int64_t>({2, 2});
  // The second output is the gradient, which has none of its own.
  const auto loss = [&](const char* op, const Attrs& attrs) {
    return OpSample{.op = op,
                    .inputs = {logits, places, labels, frames},
                    .order = 1,
                    .body = [=](const std::vector<Tensor>& inputs) {
                      return std::vector{operation(op, inputs, attrs).output(0)};
                    }};
  };
  return {
      loss("CTCLoss", {}),
      loss("CTCLoss", {{"ctc_merge_repeated", false}}),
      loss("CTCLoss", {{"preprocess_collapse_repeated", true}}),
      {.op = "CTCLossV2",
       .inputs = {sample({4, 2, 4}, -1, 1, DType::float32), places, labels, frames},
       .wrt = std::vector<int>()},
      {"CTCGreedyDecoder", {logits, frames}},
      {"CTCBeamSearchDecoder", {logits, frames}, {{"beam_width", 3}, {"top_paths", 2}}},
      {"EditDistance", {places, labels, shape, places, ints({1, 2, 2}), shape}},
  };
}

const SampleTable kSequenceLabellingTable(sequence_labelling_table);

}  // namespace
}  // namespace rillet::testing
