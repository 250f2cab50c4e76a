// Rounding to a few levels, in earnest or as a simulation while training. TensorFlow's quantised
// dtypes are loaded as the plain integers that store them.
#include <cmath>
#include <limits>

#include "ops/support/common.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// The lowest and the highest integer that a number may be rounded to.
struct Levels {
  double low;
  double high;

  double steps() const { return high - low; }
};

Levels levels_of(int64_t bits, bool is_signed) {
  const double count = std::ldexp(1.0, static_cast<int>(bits));
  return is_signed ? Levels{-count / 2, (count / 2) - 1} : Levels{0, count - 1};
}

Levels levels_of(DType dtype) {
  return levels_of(static_cast<int64_t>(8 * size_of(dtype)), is_signed_integer(dtype));
}

Levels narrowed(const OpContext& op, Levels levels) {
  if (op.has_attr("narrow_range") && op.attr("narrow_range").as_bool()) ++levels.low;
  return levels;
}

struct Range {
  Value low;
  Value high;

  Value clamp(Value x) const { return ir::maximum(ir::minimum(x, high), low); }
};

// Which way a tie goes depends on each rounding before it, so all formulas here take TensorFlow's
// steps in TensorFlow's order.

/// The sum rounds too, which takes the number just below 1/2 to 1.
Value round_half_up(Value x) { return ir::floor(x + 0.5); }

Value round_half_away(Value x) {
  const Value size = ir::abs(x);
  const Value below = ir::floor(size);
  const Value nearest = ir::select(size - below >= 0.5, below + 1, below);
  return ir::select(x < 0, -nearest, nearest);
}

/// A product rather than a choice, so that a NaN or an infinity in the gradient shows.
Value passed_where(Value mask, Value gradient) {
  return gradient * ir::convert(mask, gradient.dtype());
}

Value round_by_mode(const OpContext& op, Value x) {
  const std::string mode =
      op.has_attr("round_mode") ? op.attr("round_mode").as_string() : "HALF_TO_EVEN";
  if (mode == "HALF_UP") return round_half_up(x);
  if (mode == "HALF_AWAY_FROM_ZERO") return round_half_away(x);
  require(mode == "HALF_TO_EVEN", "unknown round_mode '{}'", mode);
  return ir::unary(ScalarOp::round, x);
}

// A range is two scalars, or two vectors with an entry for each index along an axis.

/// Checks the range in the two inputs after `x`, and returns its shape.
Shape quantization_range_shape(const Inference& op, int x, std::optional<int64_t> axis) {
  const Shape expected = axis ? Shape{op.shape(x).dim(*axis)} : Shape();
  const Shape given = merge_shapes(op.shape(x + 1), op.shape(x + 2), "the shapes of the limits");
  // Old graphs have vectors of one for scalars.
  if (!axis && given.rank() == 1 && compatible(given[0], 1)) return given;
  require(given.is_compatible_with(expected), "the limits for {} must have the shape {}, got {}",
          op.type(x), expected, given);
  return given;
}

std::optional<int64_t> axis_of(const OpContext& op) {
  const int64_t axis = op.has_attr("axis") ? op.attr("axis").as_int() : -1;
  require(axis >= -1, "axis must be at least -1, got {}", axis);
  return axis == -1 ? std::nullopt : std::optional(axis);
}

Ints axes_except(int rank, std::optional<int64_t> kept) {
  Ints axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (!kept || axis != normalize_axis(*kept, rank)) axes.push_back(axis);
  }
  return axes;
}

/// The range in the two inputs after `x`, shaped to broadcast against it.
Range range_after(Lowering& op, int x, std::optional<int64_t> axis) {
  Shape aligned = op.shape(x);
  for (const int64_t other : axes_except(aligned.rank(), axis)) aligned[other] = 1;
  return {ir::reshape(ir::widen(op.input(x + 1)), aligned),
          ir::reshape(ir::widen(op.input(x + 2)), aligned)};
}

void require_ordered(const Range& range) {
  range.low.builder().check({range.low, range.high, range.low > range.high},
                            [](std::span<const Array> in) {
                              for (int64_t i = 0; i < in[2].size(); ++i) {
                                if (!in[2].data<bool>()[i]) continue;
                                fail("the minimum {} is above the maximum {}",
                                     in[0].view(i, {}).to_double(), in[1].view(i, {}).to_double());
                              }
                            });
}

// FakeQuant: evenly spaced levels, shifted so that zero is one of them.

enum class RangeSource : uint8_t { attributes, scalars, per_channel };

std::optional<int64_t> axis_of(RangeSource limits) {
  return limits == RangeSource::per_channel ? std::optional<int64_t>(-1) : std::nullopt;
}

struct Grid : Range {
  Value step;
  Value inverse_step;
  /// Variables start as the range [0, 0], which gives zeros and lets gradients through.
  Value is_unset;
};

Grid nudged_grid(Lowering& op, int x, RangeSource limits) {
  const auto attribute = [&](const char* name) {
    return op.builder().scalar(DType::float32, op.attr(name).as_float());
  };
  const Range range = limits == RangeSource::attributes ? Range{attribute("min"), attribute("max")}
                                                        : range_after(op, x, axis_of(limits));
  const Levels levels = narrowed(op, levels_of(op.attr("num_bits").as_int(), false));
  const Value step = (range.high - range.low) / levels.steps();
  const Value zero = round_half_away(
      ir::maximum(ir::minimum(levels.low - range.low / step, levels.high), levels.low));
  return {{(levels.low - zero) * step, (levels.high - zero) * step},
          step,
          levels.steps() / (range.high - range.low),
          ir::equal(range.low, 0) & ir::equal(range.high, 0)};
}

/// `x` is 0 for a forward op, and 1 for a gradient op.
void fake_quant_shape(Inference& op, int x, RangeSource limits) {
  const int64_t bits = op.attr("num_bits").as_int();
  require(bits >= 2 && bits <= 16, "num_bits must be between 2 and 16, got {}", bits);
  op.set_shape(
      0, merge_shapes(op.shape(0), op.shape(x), "the shapes of the gradients and the inputs"));
  if (limits == RangeSource::attributes) {
    const float low = op.attr("min").as_float();
    const float high = op.attr("max").as_float();
    return require(low < high, "min must be below max, got {} and {}", low, high);
  }
  const Shape range = quantization_range_shape(op, x, axis_of(limits));
  for (int output = 1; output < op.num_outputs(); ++output) op.set_shape(output, range);
}

void lower_fake_quant(Lowering& op, RangeSource limits) {
  const Grid grid = nudged_grid(op, 0, limits);
  const Value zero = round_half_up(-grid.low * grid.inverse_step);
  const Value shifted = grid.clamp(op.input(0)) - grid.low;
  const Value steps =
      limits == RangeSource::scalars ? shifted / grid.step : shifted * grid.inverse_step;
  const Value level = round_half_up(steps - zero);
  op.set_output(0, ir::select(grid.is_unset, 0, level * grid.step));
}

/// The gradient goes to the input within the range, and to the limit that it is beyond.
void lower_fake_quant_gradient(Lowering& op, RangeSource limits) {
  const Grid grid = nudged_grid(op, 1, limits);
  const Value g = op.input(0);
  const Value x = op.input(1);
  op.set_output(0, passed_where(grid.is_unset | ((x >= grid.low) & (x <= grid.high)), g));
  for (int output = 1; output < op.num_outputs(); ++output) {
    const Value beyond =
        ir::select(grid.is_unset, 0, passed_where(output == 1 ? x < grid.low : x > grid.high, g));
    const Value total = ir::reduce(ScalarOp::add, beyond, axes_except(x.rank(), axis_of(limits)));
    op.set_output(output, ir::reshape(total, op.output_shape(output)));
  }
}

/// Calls the gradient op `name` with `first` and then the op's inputs from `rest` on.
Operation call_gradient_op(const Backprop& op, const std::string& name, const Tensor& first,
                           int rest) {
  std::vector<Tensor> inputs = {first};
  for (int input = rest; input < op.num_inputs(); ++input) inputs.push_back(op.input(input));
  return operation(name, inputs,
                   inputs.size() == 2 ? op.attrs({"min", "max", "num_bits", "narrow_range"})
                                      : op.attrs({"num_bits", "narrow_range"}));
}

void fake_quant_gradient(Backprop& op) {
  const Operation all = call_gradient_op(op, op.operation().op() + "Gradient", op.upstream(), 0);
  for (int input = 0; input < op.num_inputs(); ++input) op.set(input, all.output(input));
}

/// The nudged range holds zero, so the sign tells on which side of it an outlier lies.
void fake_quant_second_gradient(Backprop& op) {
  const Tensor& x = op.input(1);
  const Tensor inside = call_gradient_op(op, op.operation().op(), ones_like(x), 1).output(0) > 0;
  const Tensor outside =
      op.num_outputs() == 1 ? zeros_like(x) : where(x < 0, op.upstream(1), op.upstream(2));
  op.set(0, where(inside, op.upstream(0), outside));
}

void add_fake_quant(OpRegistry& ops, const std::string& name, const char* where_from,
                    RangeSource limits) {
  const bool has_inputs = limits != RangeSource::attributes;
  const char* range = has_inputs ? ", min: float32, max: float32" : "";
  Attrs attrs = {{"num_bits", 8}, {"narrow_range", false}};
  if (!has_inputs) attrs.set("min", -6.0).set("max", 6.0);
  ops.add({.name = name,
           .doc = fmt::format("Rounds to evenly spaced levels, with limits {}.", where_from),
           .signature = fmt::format("inputs: float32{} -> outputs: float32", range),
           .attrs = attrs,
           .shape = [limits](Inference& op) { fake_quant_shape(op, 0, limits); },
           .lower = [limits](Lowering& op) { lower_fake_quant(op, limits); },
           .gradient = fake_quant_gradient});
  ops.add(
      {.name = name + "Gradient",
       .doc = "The gradient of " + name + ".",
       .signature = fmt::format(
           "gradients: float32, inputs: float32{} -> {}: float32", range,
           has_inputs ? "backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max"
                      : "backprops"),
       .attrs = attrs,
       .shape = [limits](Inference& op) { fake_quant_shape(op, 1, limits); },
       .lower = [limits](Lowering& op) { lower_fake_quant_gradient(op, limits); },
       .gradient = fake_quant_second_gradient});
}

// Scaling without a shift: QuantizeAndDequantize, and the SCALED mode.

/// The largest factor that keeps a limit within its level.
Value allowed_scale(double level, Value limit) {
  const double most = limit.dtype() == DType::float64 ? std::numeric_limits<double>::max()
                                                      : std::numeric_limits<float>::max();
  return ir::select(level * limit > 0, level / limit, most);
}

Value largest_scale(const Range& range, const Levels& levels) {
  return ir::minimum(allowed_scale(levels.low, range.low), allowed_scale(levels.high, range.high));
}

/// The first version has its limits as attributes, and the third has its bits as an input.
Range simulated_range(Lowering& op, Value x) {
  if (!op.attr("range_given").as_bool()) {
    const Ints axes = axes_except(x.rank(), axis_of(op));
    return {ir::reduce(ScalarOp::minimum, x, axes, true),
            ir::reduce(ScalarOp::maximum, x, axes, true)};
  }
  const auto attribute = [&](const char* name) {
    return op.builder().scalar(x.dtype(), op.attr(name).as_float());
  };
  const Range range = op.num_inputs() == 1 ? Range{attribute("input_min"), attribute("input_max")}
                                           : range_after(op, 0, axis_of(op));
  require_ordered(range);
  return range;
}

void simulation_shape(Inference& op) {
  if (op.num_inputs() > 1 && op.attr("range_given").as_bool())
    quantization_range_shape(op, 0, axis_of(op));
  same_shape(op);
}

void lower_simulation(Lowering& op) {
  const int64_t bits = op.num_inputs() == 4 ? op.integer(3) : op.attr("num_bits").as_int();
  require(bits > 0 && bits < 62, "num_bits must be between 1 and 61, got {}", bits);
  const bool is_signed = op.attr("signed_input").as_bool();
  const Levels levels = is_signed ? narrowed(op, levels_of(bits, true)) : levels_of(bits, false);
  const Value x = ir::widen(op.input(0));
  const Range range = simulated_range(op, x);
  // The limit that decides the scale stays as it is, and the other moves out to its level.
  const Value low_decides =
      allowed_scale(levels.low, range.low) < allowed_scale(levels.high, range.high);
  const Value step = ir::select(low_decides, range.low / levels.low, range.high / levels.high);
  const Range used{ir::select(low_decides, range.low, levels.low * step),
                   ir::select(low_decides, levels.high * step, range.high)};
  const Value within = op.attr("range_given").as_bool() ? used.clamp(x) : x;
  const Value level = round_by_mode(op, within * largest_scale(range, levels));
  op.set_output(0, ir::convert(level * step, op.output_dtype()));
}

void masked_simulation_gradient(Backprop& op) {
  const Operation all =
      operation("QuantizeAndDequantizeV4Grad",
                {op.upstream(), op.input(0), op.input(1), op.input(2)}, op.attrs({"axis"}));
  for (int input = 0; input < op.num_inputs(); ++input) op.set(input, all.output(input));
}

void mask_shape(Inference& op) {
  op.set_shape(0,
               merge_shapes(op.shape(0), op.shape(1), "the shapes of the gradients and the input"));
  op.set_shape(1, quantization_range_shape(op, 1, axis_of(op)));
  op.set_shape(2, op.output(1).type.shape);
}

void lower_mask(Lowering& op) {
  const Range range = range_after(op, 1, axis_of(op));
  const Value x = ir::widen(op.input(1));
  op.set_output(0, passed_where((x >= range.low) & (x <= range.high), op.input(0)));
  for (const int limit : {1, 2})
    op.set_output(limit, op.builder().fill(op.dtype(0), op.output_shape(limit), 0));
}

void mask_gradient(Backprop& op) {
  op.set(0, call("QuantizeAndDequantizeV4Grad",
                 {op.upstream(), op.input(1), op.input(2), op.input(3)}, op.attrs({"axis"})));
}

void add_simulations(OpRegistry& ops) {
  const auto add = [&](const char* version, const char* more_inputs, Attrs attrs,
                       GradientRule gradient) {
    ops.add({.name = fmt::format("QuantizeAndDequantize{}", version),
             .doc = "Scales to integers, rounds, and scales back.",
             .signature = fmt::format("input: T{} -> output: T where T: float", more_inputs),
             .attrs = attrs.set("signed_input", true),
             .shape = simulation_shape,
             .lower = lower_simulation,
             .gradient = std::move(gradient)});
  };
  const Attrs usual = {{"num_bits", 8},
                       {"range_given", false},
                       {"round_mode", "HALF_TO_EVEN"},
                       {"narrow_range", false},
                       {"axis", -1}};
  add("", "", {{"num_bits", 8}, {"range_given", false}, {"input_min", 0.0}, {"input_max", 0.0}},
      pass_gradient);
  add("V2", ", input_min: T, input_max: T", usual, pass_gradient);
  add("V3", ", input_min: T, input_max: T, num_bits: int32",
      {{"range_given", true}, {"narrow_range", false}, {"axis", -1}}, pass_gradient);
  add("V4", ", input_min: T, input_max: T", usual, masked_simulation_gradient);
  ops.add({.name = "QuantizeAndDequantizeV4Grad",
           .doc = "The gradient of QuantizeAndDequantizeV4, which passes within the range.",
           .signature = "gradients: T, input: T, input_min: T, input_max: T -> input_backprop: T, "
                        "input_min_backprop: T, input_max_backprop: T where T: float",
           .attrs = {{"axis", -1}},
           .shape = mask_shape,
           .lower = lower_mask,
           .gradient = mask_gradient});
}

// To and from stored integers.

void storage_shape(Inference& op) {
  const std::string& mode = op.attr("mode").as_string();
  require(mode == "MIN_COMBINED" || mode == "MIN_FIRST" || mode == "SCALED",
          "mode must be MIN_COMBINED, MIN_FIRST or SCALED, got '{}'", mode);
  const Shape range = quantization_range_shape(op, 0, axis_of(op));
  same_shape(op);
  for (int output = 1; output < op.num_outputs(); ++output)
    op.set_shape(output, axis_of(op) ? range : Shape());
}

/// The given range, widened to hold zero and to have some width.
Range usable_range(Lowering& op) {
  const Range given = range_after(op, 0, axis_of(op));
  require_ordered(given);
  const Value magnitude = ir::maximum(ir::maximum(ir::abs(given.low), ir::abs(given.high)), 1);
  const Value low = ir::minimum(given.low, 0);
  const Value least_high = low + magnitude * op.attr("ensure_minimum_range").as_float();
  return {low, ir::maximum(ir::maximum(given.high, least_high), 0)};
}

void lower_quantize(Lowering& op) {
  const std::string& mode = op.attr("mode").as_string();
  const Levels levels = levels_of(op.output_dtype());
  const Value x = op.input(0);
  Range range = usable_range(op);
  Value level;
  if (mode == "SCALED") {
    const Levels used = narrowed(op, levels);
    const Value scale = largest_scale(range, used);
    range = {used.low / scale, used.high / scale};
    level = round_by_mode(op, range.clamp(x) * scale);
  } else {
    const Value scale = levels.steps() / (range.high - range.low);
    level = mode == "MIN_FIRST"
                ? round_half_away(x * scale) - (round_half_away(range.low * scale) - levels.low)
                : round_half_away((range.clamp(x) - range.low) * scale + levels.low);
  }
  // float32 cannot hold the highest int32.
  level = ir::maximum(ir::minimum(ir::convert(level, DType::float64), levels.high), levels.low);
  op.set_output(0, ir::convert(level, op.output_dtype()));
  op.set_output(1, ir::reshape(range.low, op.output_shape(1)));
  op.set_output(2, ir::reshape(range.high, op.output_shape(2)));
}

void lower_dequantize(Lowering& op) {
  const std::string& mode = op.attr("mode").as_string();
  const Levels levels = levels_of(op.dtype(0));
  const Value level = ir::convert(op.input(0), DType::float32);
  const Range range = range_after(op, 0, axis_of(op));
  Value x;
  if (mode == "SCALED") {
    const Value step = range.high / levels.high;
    x = level * (levels.low == 0 ? step : ir::maximum(step, range.low / narrowed(op, levels).low));
  } else {
    const Value step = (range.high - range.low) / levels.steps();
    const Value on_grid =
        ir::select(ir::equal(step, 0), range.low, round_half_away(range.low / step) * step);
    x = mode == "MIN_FIRST" ? (on_grid - levels.low * step) + level * step
                            : (level - levels.low) * step + range.low;
  }
  op.set_output(0, ir::convert(x, op.output_dtype()));
}

void register_quantization_ops(OpRegistry& ops) {
  add_fake_quant(ops, "FakeQuantWithMinMaxArgs", "as attributes", RangeSource::attributes);
  add_fake_quant(ops, "FakeQuantWithMinMaxVars", "as inputs", RangeSource::scalars);
  add_fake_quant(ops, "FakeQuantWithMinMaxVarsPerChannel", "for each channel",
                 RangeSource::per_channel);
  add_simulations(ops);
  const Attrs shared = {{"mode", "MIN_COMBINED"}, {"narrow_range", false}, {"axis", -1}};
  ops.add(
      {.name = "QuantizeV2",
       .doc = "Maps a range of floats to the integers of a dtype.",
       .signature = "input: float32, min_range: float32, max_range: float32 -> output: T, "
                    "output_min: float32, output_max: float32 where T: quantized",
       .attrs =
           Attrs(shared).set("round_mode", "HALF_AWAY_FROM_ZERO").set("ensure_minimum_range", 0.01),
       .shape = storage_shape,
       .lower = lower_quantize,
       .gradient = no_gradient});
  ops.add({.name = "Dequantize",
           .doc = "Maps the integers of a dtype to a range of floats.",
           .signature = "input: T, min_range: float32, max_range: float32 -> output: dtype "
                        "where T: quantized, dtype: float32|bfloat16",
           .attrs = Attrs(shared).set("dtype", DType::float32),
           .shape = storage_shape,
           .lower = lower_dequantize,
           .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kQuantizationFamily = {"Quantisation", register_quantization_ops};

}  // namespace rillet::ops
