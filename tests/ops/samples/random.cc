#include "ops/op_samples.h"

namespace rillet::testing {
namespace {

std::vector<OpSample> samples() {
  const Tensor shape = ints({2, 3});
  const Tensor seed = ints({1, 2});
  const Tensor key = Tensor::of<uint64_t>({1});
  const Tensor counter = Tensor::of<uint64_t>({2, 3});
  const Tensor philox = integer(1);
  std::vector<OpSample> all = {
      {"RandomUniform", {shape}},
      {"RandomStandardNormal", {shape}},
      {"TruncatedNormal", {shape}},
      {"RandomUniformInt", {shape, integer(0), integer(5)}},
      {"RandomShuffle", {sample({3, 2})}},
      {"Multinomial", {sample({2, 3}), integer(4)}},
      {"StatelessRandomUniformInt", {shape, seed, integer(0), integer(5)}},
      {"StatelessRandomUniformIntV2", {shape, key, counter, philox, integer(0), integer(5)}},
      {"StatelessShuffle", {sample({3, 2}), key, counter, philox}},
      {"StatelessMultinomial", {sample({2, 3}), integer(4), seed}},
      {"StatelessRandomGetKeyCounter", {seed}},
      {"StatelessRandomGetKeyCounterAlg", {seed}},
      {"StatelessRandomGetAlg", {}},
  };
  for (const std::string op : {"StatelessRandomUniform", "StatelessRandomNormal",
                               "StatelessTruncatedNormal", "StatelessRandomUniformFullInt"}) {
    all.push_back({op, {shape, seed}});
    all.push_back({op + "V2", {shape, key, counter, philox}});
  }
  return all;
}

const SampleTable kTable(samples);

}  // namespace
}  // namespace rillet::testing
