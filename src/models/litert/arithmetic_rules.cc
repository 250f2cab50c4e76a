// Elementwise operators, reductions and pooling.
#include <algorithm>
#include <bit>
#include <cmath>

#include "functions/operands.h"
#include "models/litert/program.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/reductions.h"

namespace rillet::litert {
namespace {

using enum Treatment;

struct SameOp {
  int code;
  const char* name;
  const char* op;
};

double scale_of(const TensorRecord& tensor) {
  require(tensor.quantization.scales.size() == 1, "'{}' must have one scale", tensor.name);
  return tensor.quantization.scales[0];
}

Tensor centred_input(const Step& step, size_t index) {
  return centred(step[index], step.input(index).quantization);
}

/// The first input in the scale of the result.
Tensor rescaled_input(const Step& step) {
  return rescale(centred_input(step, 0),
                 {Multiplier(scale_of(step.input(0)) / scale_of(step.output()))});
}

/// Both inputs in one scale, which is the last result.
std::tuple<Tensor, Tensor, double> in_common_scale(const Step& step, int32_t finer) {
  const double common = 2 * std::max(scale_of(step.input(0)), scale_of(step.input(1)));
  const auto term = [&](size_t i) {
    return rescale(centred_input(step, i) * finer, {Multiplier(scale_of(step.input(i)) / common)});
  };
  return {term(0), term(1), common / finer};
}

Tensor add_or_subtract(const Step& step, bool adds) {
  if (step.takes_reals()) return step.activated(adds ? step[0] + step[1] : step[0] - step[1], 0);
  constexpr int32_t kFiner = 1 << 20;
  const auto [a, b, unit] = in_common_scale(step, kFiner);
  return step.narrowed(rescale(adds ? a + b : a - b, {Multiplier(unit / scale_of(step.output()))}),
                       0);
}

Tensor squared_difference_rule(const Step& step) {
  if (step.takes_reals()) return squared_difference(step[0], step[1]);
  constexpr int32_t kFiner = 1 << 7;
  const auto [a, b, unit] = in_common_scale(step, kFiner);
  return step.narrowed(rescale(square(a - b), {Multiplier(unit * unit / scale_of(step.output()))}),
                       -1);
}

Tensor multiply_rule(const Step& step) {
  if (step.takes_reals()) return step.activated(step[0] * step[1], 0);
  const auto factor = static_cast<float>(scale_of(step.input(0)) * scale_of(step.input(1))) /
                      static_cast<float>(scale_of(step.output()));
  return step.narrowed(
      rescale(centred_input(step, 0) * centred_input(step, 1), {Multiplier(factor)}), 0);
}

void add_clip(RuleTable& rules, int code, const char* name, double low, double high) {
  rules
      .add(code, name, computes,
           [=](const Step& step) {
             if (!step.takes_reals()) return step.narrowed(rescaled_input(step), low, high);
             return high == 6          ? relu6(step[0])
                    : high == INFINITY ? relu(step[0])
                                       : clip(step[0], low, high);
           })
      .is_exact = true;
}

void add_elementwise(RuleTable& rules) {
  for (const auto& [code, name, op] :
       std::initializer_list<SameOp>{{8, "FLOOR", "Floor"},
                                     {47, "EXP", "Exp"},
                                     {58, "LESS", "Less"},
                                     {59, "NEG", "Neg"},
                                     {61, "GREATER", "Greater"},
                                     {62, "GREATER_EQUAL", "GreaterEqual"},
                                     {63, "LESS_EQUAL", "LessEqual"},
                                     {66, "SIN", "Sin"},
                                     {71, "EQUAL", "Equal"},
                                     {72, "NOT_EQUAL", "NotEqual"},
                                     {73, "LOG", "Log"},
                                     {75, "SQRT", "Sqrt"},
                                     {76, "RSQRT", "Rsqrt"},
                                     {78, "POW", "Pow"},
                                     {84, "LOGICAL_OR", "LogicalOr"},
                                     {86, "LOGICAL_AND", "LogicalAnd"},
                                     {87, "LOGICAL_NOT", "LogicalNot"},
                                     {90, "FLOOR_DIV", "FloorDiv"},
                                     {92, "SQUARE", "Square"},
                                     {95, "FLOOR_MOD", "FloorMod"},
                                     {101, "ABS", "Abs"},
                                     {104, "CEIL", "Ceil"},
                                     {106, "ADD_N", "AddN"},
                                     {108, "COS", "Cos"},
                                     {111, "ELU", "Elu"},
                                     {116, "ROUND", "Round"},
                                     {156, "ATAN2", "Atan2"},
                                     {158, "SIGN", "Sign"},
                                     {160, "BITWISE_XOR", "BitwiseXor"},
                                     {161, "RIGHT_SHIFT", "RightShift"}})
    rules.add(code, name, computes,
              [op = op](const Step& step) { return call(op, step.inputs()); });
  rules.add(0, "ADD", computes, [](const Step& step) { return add_or_subtract(step, true); })
      .is_exact = true;
  rules.add(41, "SUB", computes, [](const Step& step) { return add_or_subtract(step, false); })
      .is_exact = true;
  rules.add(18, "MUL", computes, multiply_rule).is_exact = true;
  rules.add(99, "SQUARED_DIFFERENCE", computes, squared_difference_rule).is_exact = true;
  rules.add(42, "DIV", computes,
            [](const Step& step) { return step.activated(call("Div", step.inputs()), 0); });
  rules.add(55, "MAXIMUM", moves, [](const Step& step) { return maximum(step[0], step[1]); });
  rules.add(57, "MINIMUM", moves, [](const Step& step) { return minimum(step[0], step[1]); });
  rules.add(133, "IMAG", passes, [](const Step& step) { return imag(step[0]); });
  rules.add(134, "REAL", passes, [](const Step& step) { return real(step[0]); });
  rules.add(135, "COMPLEX_ABS", passes, [](const Step& step) { return abs(step[0]); });
}

void add_conversions(RuleTable& rules) {
  rules
      .add(114, "QUANTIZE", computes,
           [](const Step& step) {
             return step.takes_reals() ? step[0] : step.narrowed(rescaled_input(step), -1);
           })
      .is_exact = true;
  rules.add(6, "DEQUANTIZE", computes,
            [](const Step& step) { return cast(step[0], step.output().type.dtype); });
  rules.add(124, "DENSIFY", passes, [](const Step& step) { return step[0]; });
  rules.add(53, "CAST", passes, [](const Step& step) {
    const DType dtype = step.output().type.dtype;
    // The integers are then the stored ones, whatever they stand for.
    const bool was_dequantized = step[0].dtype() != step.input(0).type.dtype;
    const Tensor y = cast(
        was_dequantized ? quantize(step[0], step.input(0).quantization, step.input(0).type.dtype)
                        : step[0],
        dtype);
    return step.program().dtype_in_graph(step.output()) == dtype
               ? y
               : dequantize(y, step.output().quantization);
  });
  rules.add(159, "BITCAST", passes,
            [](const Step& step) { return bitcast(step[0], step.output().type.dtype); });
  rules.add(80, "FAKE_QUANT", computes, [](const Step& step) {
    return call("FakeQuantWithMinMaxArgs", {step[0]},
                {{"min", step.option<float>(0)},
                 {"max", step.option<float>(1)},
                 {"num_bits", step.option(2)},
                 {"narrow_range", step.flag(3)}});
  });
  rules.add(147, "BUCKETIZE", computes, [](const Step& step) {
    return call("Bucketize", {step[0]}, {{"boundaries", step.op().options.copied<float>(0)}});
  });
}

Tensor leaky_relu_rule(const Step& step) {
  const auto slope = step.option<float>(0);
  if (step.takes_reals()) return leaky_relu(step[0], slope);
  const Tensor x = centred_input(step, 0);
  const Tensor leaked =
      rescale(slope < 0 ? -x : x,
              {Multiplier(std::abs(slope) * scale_of(step.input(0)) / scale_of(step.output()))});
  return step.narrowed(where(x >= 0, rescaled_input(step), leaked), -1);
}

Tensor prelu_rule(const Step& step) {
  const Weight slopes = step.weight(1);
  if (step.takes_reals()) return where(step[0] >= 0, step[0], step[0] * slopes.real());
  const Tensor x = centred_input(step, 0);
  const Multiplier multiplier(scale_of(step.input(0)) * scale_of(step.input(1)) /
                              scale_of(step.output()));
  const Tensor leaked = rescale(x * centred(slopes.values, slopes.quantization), {multiplier});
  return step.narrowed(where(x >= 0, rescaled_input(step), leaked), -1);
}

void add_activation_rules(RuleTable& rules) {
  add_clip(rules, 19, "RELU", 0, INFINITY);
  add_clip(rules, 20, "RELU_N1_TO_1", -1, 1);
  add_clip(rules, 21, "RELU6", 0, 6);
  add_clip(rules, 152, "RELU_0_TO_1", 0, 1);
  rules.add(14, "LOGISTIC", computes, [](const Step& step) { return sigmoid(step[0]); })
      .is_bounded = true;
  rules.add(28, "TANH", computes, [](const Step& step) { return tanh(step[0]); }).is_bounded = true;
  rules
      .add(25, "SOFTMAX", computes,
           [](const Step& step) {
             const auto beta = step.option<float>(0);
             return softmax(beta == 1 ? step[0] : step[0] * beta);
           })
      .is_bounded = true;
  rules.add(50, "LOG_SOFTMAX", computes, [](const Step& step) { return log_softmax(step[0]); })
      .is_bounded = true;
  rules.add(98, "LEAKY_RELU", computes, leaky_relu_rule).is_exact = true;
  rules.add(54, "PRELU", computes, prelu_rule).is_exact = true;
  rules.add(117, "HARD_SWISH", computes,
            [](const Step& step) { return step[0] * relu6(step[0] + 3) / 6; });
  rules.add(150, "GELU", computes,
            [](const Step& step) { return step.flag(0) ? gelu_tanh(step[0]) : gelu(step[0]); });
  rules
      .add(11, "L2_NORMALIZATION", computes,
           [](const Step& step) { return step.activated(l2_normalize(step[0], -1), 0); })
      .is_bounded = true;
  rules.add(13, "LOCAL_RESPONSE_NORMALIZATION", computes, [](const Step& step) {
    return local_response_normalization(step[0], {step.option(0), step.option<float>(1),
                                                  step.option<float>(2), step.option<float>(3)});
  });
}

/// LiteRT lets an axis come twice.
Tensor distinct_axes(const Step& step) {
  std::optional<Ints> axes = known_ints(step[1]);
  const int rank = step[0].rank();
  if (!axes || rank < 0) return step[1];
  for (int64_t& axis : *axes) axis = rank == 0 ? 0 : normalize_axis(axis, rank);
  std::ranges::sort(*axes);
  axes->erase(std::unique(axes->begin(), axes->end()), axes->end());
  return Operand(rank == 0 ? Ints() : *axes).tensor();
}

Tensor mean_rule(const Step& step) {
  const Tensor axes = distinct_axes(step);
  const ReduceOptions options = {step.flag(0)};
  if (step.takes_reals()) return mean(step[0], axes, options);
  Shape reduced;
  for (const int64_t axis : known_ints(axes).value_or(Ints()))
    reduced.push_back(step[0].shape().dim(axis));
  if (reduced.rank() == 0 || reduced.num_elements() <= 0) {
    const Tensor average = mean(dequantize(step[0], step.input(0).quantization), axes, options);
    return quantize(average, step.output().quantization, step.output().type.dtype);
  }
  // The division by the count is part of the multiplier.
  const int64_t count = reduced.num_elements();
  Multiplier multiplier(scale_of(step.input(0)) / scale_of(step.output()));
  const int shift = std::min(
      {static_cast<int>(std::bit_width<uint64_t>(count)) - 1, 31, 31 + multiplier.exponent});
  multiplier.significand = (multiplier.significand << shift) / count;
  multiplier.exponent -= shift;
  return step.narrowed(rescale(sum(centred_input(step, 0), axes, options), {multiplier}), -1);
}

Tensor sum_rule(const Step& step) {
  const Tensor total = sum(step.takes_reals() ? step[0] : centred_input(step, 0),
                           distinct_axes(step), {step.flag(0)});
  if (step.takes_reals()) return total;
  return step.narrowed(
      rescale(total, {Multiplier(scale_of(step.input(0)) / scale_of(step.output()))}), -1);
}

void add_reduction_rules(RuleTable& rules) {
  for (const auto& [code, name, op] : std::initializer_list<SameOp>{{81, "REDUCE_PROD", "Prod"},
                                                                    {82, "REDUCE_MAX", "Max"},
                                                                    {89, "REDUCE_MIN", "Min"},
                                                                    {91, "REDUCE_ANY", "Any"},
                                                                    {140, "REDUCE_ALL", "All"}}) {
    rules.add(code, name, op[0] == 'M' ? moves : computes, [op = op](const Step& step) {
      return call(op, {step[0], distinct_axes(step)}, {{"keep_dims", step.flag(0)}});
    });
  }
  rules.add(74, "SUM", computes, sum_rule).is_exact = true;
  rules.add(40, "MEAN", computes, mean_rule).is_exact = true;
  for (const auto& [code, name, op] :
       {SameOp{56, "ARG_MAX", "ArgMax"}, SameOp{79, "ARG_MIN", "ArgMin"}}) {
    rules.add(code, name, passes, [op = op](const Step& step) {
      return call(op, {step[0], reshape(step[1], Shape())},
                  {{"output_type", step.output().type.dtype}});
    });
  }
  rules.add(128, "CUMSUM", computes, [](const Step& step) {
    return cumsum(step[0], reshape(step[1], Shape()), {step.flag(0), step.flag(1)});
  });
  for (const auto& [code, name, op] :
       std::initializer_list<SameOp>{{125, "SEGMENT_SUM", "SegmentSum"},
                                     {153, "UNSORTED_SEGMENT_PROD", "UnsortedSegmentProd"},
                                     {154, "UNSORTED_SEGMENT_MAX", "UnsortedSegmentMax"},
                                     {155, "UNSORTED_SEGMENT_SUM", "UnsortedSegmentSum"},
                                     {157, "UNSORTED_SEGMENT_MIN", "UnsortedSegmentMin"}}) {
    rules.add(code, name, computes, [op = op](const Step& step) {
      Tensors inputs = step.inputs();
      if (inputs.size() == 3) inputs[2] = reshape(inputs[2], Shape());
      return call(op, inputs);
    });
  }
}

Tensor pooled(const Step& step, decltype(&max_pool2d) pool, const Tensor& x) {
  return pool(
      x, {step.option(4), step.option(3)},
      {PerAxis{step.option(2), step.option(1)}, step.flag(0) ? Padding::valid : Padding::same});
}

/// The scale stays, so the integers themselves are pooled.
Tensor finish_pooling(const Step& step, const Tensor& whole) {
  return step.narrowed(cast(whole, DType::int32) - step.output().quantization.zero_points.at(0), 5);
}

void add_pooling_rules(RuleTable& rules) {
  rules.add(17, "MAX_POOL_2D", moves, [](const Step& step) {
    const Tensor y = pooled(step, max_pool2d, step[0]);
    return step.takes_reals() ? step.activated(y, 5) : step.flag(5) ? finish_pooling(step, y) : y;
  });
  rules.add(1, "AVERAGE_POOL_2D", moves, [](const Step& step) {
    if (step.takes_reals()) return step.activated(pooled(step, avg_pool2d, step[0]), 5);
    // No other mean is as near to a half as this, which keeps a true half from rounding down.
    const double margin = 0.25 / (static_cast<double>(step.option(3)) * step.option(4));
    const Tensor average = pooled(step, avg_pool2d, cast(step[0], DType::float32));
    return finish_pooling(step, round_away(average + sign(average) * margin));
  });
  rules.add(12, "L2_POOL_2D", computes, [](const Step& step) {
    return step.activated(sqrt(pooled(step, avg_pool2d, square(step[0]))), 5);
  });
}

}  // namespace

void add_arithmetic_rules(RuleTable& rules) {
  add_elementwise(rules);
  add_conversions(rules);
  add_activation_rules(rules);
  add_reduction_rules(rules);
  add_pooling_rules(rules);
}

}  // namespace rillet::litert
