// A copy of a signature that reads narrow weights, and perhaps multiplies in integers.
#pragma once

#include <map>

#include "models/quantizing/activations.h"
#include "models/quantizing/narrow_weight.h"

namespace rillet::quantizing {

struct Choice {
  const NarrowWeight* weight = nullptr;
  bool multiplies_integers = false;
};
using Choices = std::map<VariableRef, Choice>;

struct Rewritten {
  Subgraph body;
  int64_t integer_products = 0;
};
Rewritten with_narrow_weights(const Subgraph& flat, const std::vector<ConvolutionTail>& tails,
                              const Choices& choices, const Ranges& ranges);

}  // namespace rillet::quantizing
