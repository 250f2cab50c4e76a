// A model's activations as bytes, and the ranges that calibration finds for them.
#pragma once

#include <map>

#include "models/derived_model.h"
#include "models/quantizing/convolution_tails.h"

namespace rillet::quantizing {

/// The least and the greatest value, with 0 between them.
struct ValueRange {
  float low = 0;
  float high = 0;
};

/// They go by filters, since those are the same in all signatures.
struct Ranges {
  std::map<VariableRef, ValueRange> inputs;
  std::map<std::pair<VariableRef, TailFormula>, ValueRange> results;
};
Ranges calibrate(formats::FlatSignature flat, const std::vector<ConvolutionTail>& tails,
                 const Session& session, const std::vector<NamedTensors>& examples);

/// uint8 codes that stand for (code - zero) * step.
class Activations {
 public:
  /// Values outside the range are clipped.
  Activations(const Tensor& x, ValueRange range);
  /// The result of a tail, from its convolution's exact `sums`, each of which stands for its
  /// channel's `units`. A tail with an addend gets one of the last two.
  Activations(const Tensor& sums, const std::vector<float>& units, const TailFormula& formula,
              ValueRange range, const Activations* narrow_addend, const Tensor& wide_addend);

  float step() const { return step_; }
  /// code - zero.
  Tensor centred(DType dtype) const;
  Tensor reals() const;
  /// The result of a node that `passes_bytes_on`. Only a Pad has `paddings`.
  Activations through(const Node& node, const Tensor& paddings) const;

 private:
  explicit Activations(ValueRange range);
  Tensor codes() const;

  float step_;
  int32_t zero_;
  Tensor codes_;
  /// Zeros that are still to be added, so that a convolution can absorb them. Undefined for none.
  Tensor paddings_;
};

}  // namespace rillet::quantizing
