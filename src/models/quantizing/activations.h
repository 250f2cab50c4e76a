// A model's activations as bytes, and the ranges that calibration finds for them.
#pragma once

#include <map>

#include "models/derived_model.h"
#include "models/quantizing/convolution_tails.h"

namespace rillet::quantizing {

/// What calibration has seen of a tensor whose channels are last.
struct ValueRange {
  /// For each channel: the least and the greatest value, with 0 between them, and the sum.
  Tensor lows;
  Tensor highs;
  Tensor sums;
  /// The elements of a channel.
  double count = 0;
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
  Activations(const Tensor& x, const ValueRange& range);
  /// A formula's result for a convolution's exact `sums`. One with an addend gets one of the last
  /// two. `steps_by_channel` allows a rectified result to have a step for each channel.
  Activations(const Tensor& sums, const TailFormula& formula, const ValueRange& range,
              bool steps_by_channel, const Activations* narrow_addend, const Tensor& wide_addend);

  bool has_one_step() const { return steps_.size() == 1; }
  float step(size_t channel) const { return steps_[steps_.size() == 1 ? 0 : channel]; }
  /// code - zero.
  Tensor centred(DType dtype) const;
  Tensor reals() const;
  /// The result of a node that `passes_bytes_on`. Only a Pad has `paddings`.
  Activations through(const Node& node, const Tensor& paddings) const;

 private:
  Activations(const ValueRange& range, bool steps_by_channel);
  Tensor codes() const;

  std::vector<float> steps_;
  int32_t zero_;
  Tensor codes_;
  /// Zeros that are still to be added, so that a convolution can absorb them. Undefined for none.
  Tensor paddings_;
};

}  // namespace rillet::quantizing
