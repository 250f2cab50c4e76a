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
        for (Tensor& x : found) x = stack({min(x), max(x)});
        return found;
      },
      {.runtime = session.impl().options});
  for (const NamedTensors& batch : examples) {
    std::vector<Tensor> arguments;
    for (const std::string& key : flat.inputs) arguments.push_back(batch.at(key));
    const std::vector<Tensor> found = extremes(arguments);
    for (size_t i = found.size(); i-- > 0;) {
      const auto both = found[i].to_vector<float>();
      const ValueRange range = {std::min(both[0], targets[i]->low),
                                std::max(both[1], targets[i]->high)};
      require(std::isfinite(range.high - range.low), "the examples make '{}' infinite or NaN",
              flat.body.outputs[i].name());
      *targets[i] = range;
    }
  }
  return ranges;
}

Activations::Activations(ValueRange range)
    : step_(std::max((range.high - range.low) / static_cast<float>(kLastCode), 1e-30F)),
      zero_(static_cast<int32_t>(std::lround(-range.low / step_))) {}

Activations::Activations(const Tensor& x, ValueRange range) : Activations(range) {
  codes_ = as_codes(x * (1 / step_) + zero_, 0, kLastCode);
}

Activations::Activations(const Tensor& sums, const std::vector<float>& units,
                         const TailFormula& formula, ValueRange range,
                         const Activations* narrow_addend, const Tensor& wide_addend)
    : Activations(range) {
  const double addend_scale = (narrow_addend != nullptr ? narrow_addend->step_ : 1.0) / step_;
  const double offset =
      zero_ - (narrow_addend != nullptr ? narrow_addend->zero_ * addend_scale : 0);
  // A layer that gave only zeros has a tiny step.
  const auto finite = [](double x) { return static_cast<float>(std::clamp(x, -1e19, 1e19)); };
  std::vector<float> scales;
  std::vector<float> shifts;
  for (size_t i = 0; i < units.size(); ++i) {
    scales.push_back(finite(units[i] * formula.scales[i] / step_));
    shifts.push_back(finite(formula.shifts[i] / step_ + offset));
  }
  Tensor steps = sums * Tensor::of(scales) + Tensor::of(shifts);
  if (formula.has_addend)
    steps +=
        (narrow_addend != nullptr ? cast(narrow_addend->codes(), DType::float32) : wide_addend) *
        finite(addend_scale);
  const auto code_of = [&](double x) {
    return std::clamp(std::round(x / step_) + zero_, 0.0, kLastCode);
  };
  codes_ = as_codes(steps, code_of(formula.low), code_of(formula.high));
}

Tensor Activations::codes() const {
  return paddings_.defined() ? pad(codes_, paddings_, zero_) : codes_;
}

Tensor Activations::centred(DType dtype) const {
  const Tensor whole = cast(codes_, dtype) - zero_;
  return paddings_.defined() ? pad(whole, paddings_) : whole;
}

Tensor Activations::reals() const { return centred(DType::float32) * step_; }

Activations Activations::through(const Node& node, const Tensor& paddings) const {
  Activations result = *this;
  if (node.is(OpKind::identity)) return result;
  result.codes_ = node.op == "Pad" ? codes() : call(node.op, {codes()}, attrs_but_dtypes(node));
  result.paddings_ = paddings;
  return result;
}

}  // namespace rillet::quantizing
