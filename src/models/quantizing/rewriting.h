// A copy of a signature that reads narrow weights, and perhaps multiplies in integers.
#pragma once

#include <map>

#include "models/quantizing/narrow_weight.h"

namespace rillet::quantizing {

struct Choice {
  const NarrowWeight* weight = nullptr;
  bool multiplies_integers = false;
};
using Choices = std::map<VariableRef, Choice>;

/// The least and the greatest input that the convolutions with a filter have met.
using InputRanges = std::map<VariableRef, std::pair<float, float>>;

struct Rewritten {
  Subgraph body;
  int64_t integer_products = 0;
};
Rewritten with_narrow_weights(const Subgraph& flat, const Choices& choices,
                              const InputRanges& ranges);

/// The inputs of the convolutions that always run and could multiply in integers, with their
/// filters.
std::vector<std::pair<Output, VariableRef>> convolution_inputs(const Subgraph& flat);

}  // namespace rillet::quantizing
