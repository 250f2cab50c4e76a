#include "models/quantizing/activations.h"

#include <algorithm>

#include "graph/handles.h"
#include "rillet/rillet.h"
#include "runtime/function_impl.h"
#include "runtime/session_impl.h"

namespace rillet::quantizing {
namespace {

constexpr double kLastCode = 255;

Tensor as_codes(const Tensor& steps, double low, double high) {
  return cast(clip(round(steps), low, high), DType::uint8);
}

/// Takes the rows of least values, greatest values, sums and counts. Returns whether all is finite.
bool add_batch(ValueRange& range, const Tensor& rows) {
  if (!range.lows.defined()) range.lows = range.highs = range.sums = zeros_like(rows[0]);
  range.lows = minimum(range.lows, rows[0]);
  range.highs = maximum(range.highs, rows[1]);
  range.sums += rows[2];
  range.count += max(rows[3]).item<float>();
  return is_finite(max(range.highs) - min(range.lows)).item<bool>();
}

}  // namespace

Ranges calibrate(formats::FlatSignature flat, const std::vector<ConvolutionTail>& tails,
                 const Session& session, const std::vector<NamedTensors>& examples) {
  Ranges ranges;
  if (tails.empty()) return ranges;
  std::vector<ValueRange*> targets;
  flat.body.outputs.clear();
  for (const ConvolutionTail& tail : tails) {
    flat.body.outputs.insert(flat.body.outputs.end(),
                             {tail.convolution->inputs[0], {const_cast<Node*>(tail.end), 0}});
    targets.insert(targets.end(),
                   {&ranges.inputs[tail.filter], &ranges.results[{tail.filter, tail.formula}]});
  }
  const Function run = function_of(flat.body, session.impl().resources, session.impl().options);
  const Function extremes(
      [&](const std::vector<Tensor>& arguments) {
        std::vector<Tensor> found = run(arguments);
        for (Tensor& x : found) {
          const Ints places = {0, 1, 2};
          x = stack({min(x, places), max(x, places), sum(x, places), sum(ones_like(x), places)});
        }
        return found;
      },
      {.runtime = session.impl().options});
  for (const NamedTensors& batch : examples) {
    std::vector<Tensor> arguments;
    for (const std::string& key : flat.inputs) arguments.push_back(batch.at(key));
    const std::vector<Tensor> found = extremes(arguments);
    for (size_t i = found.size(); i-- > 0;) {
      require(add_batch(*targets[i], found[i]), "the examples make '{}' infinite or NaN",
              flat.body.outputs[i].name());
    }
  }
  return ranges;
}

Activations::Activations(const ValueRange& range, bool steps_by_channel) {
  const std::span<const float> lows = range.lows.values<float>();
  const std::span<const float> highs = range.highs.values<float>();
  const float low = std::ranges::min(lows);
  const float high = std::ranges::max(highs);
  const auto step_for = [](float span) {
    return std::max(span / static_cast<float>(kLastCode), 1e-30F);
  };
  steps_ = {step_for(high - low)};
  zero_ = static_cast<int32_t>(std::lround(-low / steps_[0]));
  if (!steps_by_channel) return;
  steps_.clear();
  // No channel gets past the greatest value, so that is within the formula's bounds. One channel's
  // examples say less about its range than all of them do about theirs.
  for (const float own : highs) steps_.push_back(step_for(std::clamp(1.5F * own, high / 16, high)));
}

Activations::Activations(const Tensor& x, const ValueRange& range) : Activations(range, false) {
  codes_ = as_codes(x * (1 / step(0)) + zero_, 0, kLastCode);
}

Activations::Activations(const Tensor& sums, const TailFormula& formula, const ValueRange& range,
                         bool steps_by_channel, const Activations* narrow_addend,
                         const Tensor& wide_addend)
    : Activations(range,
                  steps_by_channel && !formula.has_addend && formula.low == 0 && formula.high > 0) {
  const double addend_scale = (narrow_addend != nullptr ? narrow_addend->step(0) : 1.0) / step(0);
  const double offset =
      zero_ - (narrow_addend != nullptr ? narrow_addend->zero_ * addend_scale : 0);
  // A layer that gave only zeros has a tiny step.
  const auto finite = [](double x) { return static_cast<float>(std::clamp(x, -1e19, 1e19)); };
  std::vector<float> scales;
  std::vector<float> shifts;
  for (size_t i = 0; i < formula.scales.size(); ++i) {
    scales.push_back(finite(formula.scales[i] / step(i)));
    shifts.push_back(finite(formula.shifts[i] / step(i) + offset));
  }
  Tensor steps = sums * Tensor::of(scales) + Tensor::of(shifts);
  if (formula.has_addend)
    steps +=
        (narrow_addend != nullptr ? cast(narrow_addend->codes(), DType::float32) : wide_addend) *
        finite(addend_scale);
  const auto code_of = [&](double x) {
    return std::clamp(std::round(x / step(0)) + zero_, 0.0, kLastCode);
  };
  codes_ =
      as_codes(steps, code_of(formula.low), has_one_step() ? code_of(formula.high) : kLastCode);
}

Tensor Activations::codes() const {
  return paddings_.defined() ? pad(codes_, paddings_, zero_) : codes_;
}

Tensor Activations::centred(DType dtype) const {
  const Tensor whole = cast(codes_, dtype) - zero_;
  return paddings_.defined() ? pad(whole, paddings_) : whole;
}

Tensor Activations::reals() const { return centred(DType::float32) * Tensor::of(steps_); }

Activations Activations::through(const Node& node, const Tensor& paddings) const {
  Activations result = *this;
  if (node.is(OpKind::identity)) return result;
  result.codes_ = node.op == "Pad" ? codes() : call(node.op, {codes()}, attrs_but_dtypes(node));
  result.paddings_ = paddings;
  return result;
}

}  // namespace rillet::quantizing
