// What follows each convolution, up to the place where its result could become bytes.
#pragma once

#include <cmath>
#include <functional>

#include "models/quantizing/weight_uses.h"
#include "rillet/session.h"

namespace rillet::quantizing {

/// clamp(x * scales + shifts + addend), as a bias, a normalisation, a shortcut and a rectifier make
/// it.
struct TailFormula {
  /// For each channel.
  std::vector<double> scales;
  std::vector<double> shifts;
  bool has_addend = false;
  double low = -INFINITY;
  double high = INFINITY;

  auto operator<=>(const TailFormula&) const = default;
};

/// The nodes on the way from the convolution to the end have no other readers.
struct ConvolutionTail {
  const Node* convolution;
  VariableRef filter;
  const Node* end;
  TailFormula formula;
  /// The node that adds the addend, and which of its inputs that is.
  const Node* sum = nullptr;
  int addend_input = 0;

  bool is_depthwise() const { return convolution->op != "Conv2D"; }
};

/// Those of the plain and the depthwise convolutions that always run.
std::vector<ConvolutionTail> convolution_tails(const Subgraph& flat, const WeightUses& uses,
                                               const Session& session);

/// Whether a node only moves its first input's elements, or picks among them, or adds zeros.
bool passes_bytes_on(const Node& node);

struct TailInBytes {
  const ConvolutionTail* tail;
  /// Whether only depthwise convolutions take its bytes, so that each channel could have its own
  /// step.
  bool keeps_channels_apart;
};

/// Those whose results are best kept as bytes, since products in integers read them. A depthwise
/// one is in integers only if it is among them.
std::vector<TailInBytes> tails_in_bytes(
    const Subgraph& flat, const std::vector<ConvolutionTail>& tails,
    const std::function<bool(const ConvolutionTail&)>& may_be_integer);

}  // namespace rillet::quantizing
