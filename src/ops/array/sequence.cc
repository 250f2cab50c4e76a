// Running totals along an axis, and evenly spaced numbers.
#include <cmath>
#include <limits>

#include "ops/math/elementwise.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

// Scans.

void scan_shape(Inference& op) {
  op.with_rank(1, 0);
  const Shape& shape = op.with_min_rank(0, 1);
  const std::optional<int64_t> axis = op.integer(1);
  if (axis && shape.has_rank()) normalize_axis(*axis, shape.rank());
  same_shape(op);
}

ir::Scan scan_of(Lowering& op, ScalarOp combiner) {
  return {.combiner = combiner,
          .axis = normalize_axis(op.integer(1), op.shape(0).rank()),
          .exclusive = op.attr("exclusive").as_bool(),
          .reverse = op.attr("reverse").as_bool()};
}

LoweringRule lower_scan(ScalarOp combiner) {
  return
      [combiner](Lowering& op) { op.set_output(0, ir::scan(op.input(0), scan_of(op, combiner))); };
}

/// The scan that collects, for each input element, the outputs that it went into.
CumulativeOptions opposite_scan(const Backprop& op) {
  return {.exclusive = op.attr("exclusive").as_bool(), .reverse = !op.attr("reverse").as_bool()};
}

void cumsum_gradient(Backprop& op) {
  op.set(0, cumsum(op.upstream(), op.input(1), opposite_scan(op)));
}

/// As in TensorFlow, an element that is zero gets no gradient.
void cumprod_gradient(Backprop& op) {
  const Tensor total = cumsum(op.upstream() * conj(op.output()), op.input(1), opposite_scan(op));
  op.set(0, divide_no_nan(total, conj(op.input(0))));
}

double log_add_exp(double a, double b) {
  if (std::isinf(a) && a == b) return a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

void lower_cumulative_logsumexp(Lowering& op) {
  const ir::Scan scan = scan_of(op, ScalarOp::add);
  const auto scan_rows = [scan](std::span<const Array> operands, std::span<Array> results) {
    const std::span<const double> x = operands[0].data<double>();
    const std::span<double> totals = results[0].mutable_data<double>();
    const int64_t length = operands[0].shape().dim(-1);
    for (int64_t row = 0; row < std::ssize(x); row += length) {
      double before = -std::numeric_limits<double>::infinity();
      for (int64_t step = 0; step < length; ++step) {
        const int64_t at = row + (scan.reverse ? length - 1 - step : step);
        const double after = log_add_exp(before, x[at]);
        totals[at] = scan.exclusive ? before : after;
        before = after;
      }
    }
  };
  const Value rows = ir::move_axis(ir::convert(op.input(0), DType::float64), scan.axis, -1);
  const Value totals = op.builder().host_call(
      {.name = "cumulative_logsumexp", .function = scan_rows, .results = {rows.type()}}, {rows})[0];
  op.set_output(0, ir::convert(ir::move_axis(totals, -1, scan.axis), op.output_dtype()));
}

/// The gradient is the opposite scan of `g * exp(x - output)`. To stay among logarithms, where
/// nothing overflows, the positive and the negative part of `g` are scanned separately.
void cumulative_logsumexp_gradient(Backprop& op) {
  const auto collect = [&](const Tensor& g) {
    const Tensor positive = g > 0;
    const double nothing = op.output().dtype() == DType::float16 ? -6e4 : -1e38;
    const Tensor terms = where(positive, log(where(positive, g, 1)) - op.output(), nothing);
    return exp(cumulative_logsumexp(terms, op.input(1), opposite_scan(op)) + op.input(0));
  };
  op.set(0, collect(op.upstream()) - collect(-op.upstream()));
}

void add_scans(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const char* types, LoweringRule lower,
                       GradientRule gradient) {
    ops.add({.name = name,
             .doc = doc,
             .signature = fmt::format("x: T, axis: Tidx -> out: T where T: {}, Tidx: index", types),
             .attrs = {{"exclusive", false}, {"reverse", false}},
             .shape = scan_shape,
             .lower = std::move(lower),
             .gradient = std::move(gradient)});
  };
  add("Cumsum", "Running sums along an axis.", "number", lower_scan(ScalarOp::add),
      cumsum_gradient);
  add("Cumprod", "Running products along an axis.", "number", lower_scan(ScalarOp::multiply),
      cumprod_gradient);
  add("CumulativeLogsumexp", "log(cumsum(exp(x))), without overflow.", "float",
      lower_cumulative_logsumexp, cumulative_logsumexp_gradient);
}

// Evenly spaced numbers.

template <class T>
int64_t range_length(T start, T limit, T delta) {
  require(delta != 0, "delta cannot be 0");
  require(delta > 0 ? start <= limit : start >= limit, "a delta of {} does not lead from {} to {}",
          delta, start, limit);
  if (start == limit) return 0;
  long double length = 0;
  if constexpr (std::is_integral_v<T>) {
    // Differences of int64 always fit in uint64.
    const auto distance = [](uint64_t from, uint64_t to, bool up) {
      return up ? to - from : from - to;
    };
    const uint64_t steps = (distance(start, limit, delta > 0) - 1) / distance(0, delta, delta > 0);
    length = static_cast<long double>(steps) + 1;
  } else {
    length = std::ceil(std::abs((limit - start) / delta));
  }
  require(length < 0x1p63, "the range from {} to {} by {} is too long", start, limit, delta);
  return static_cast<int64_t>(length);
}

/// Rounding decides the length of a floating range, so it is worked out in the range's precision.
int64_t range_length(const Array& start, const Array& limit, const Array& delta) {
  if (is_integer(start.dtype()))
    return range_length(start.to_int(), limit.to_int(), delta.to_int());
  if (start.dtype() == DType::float64) {
    return range_length(start.to_double(), limit.to_double(), delta.to_double());
  }
  const auto single = [](const Array& x) { return static_cast<float>(x.to_double()); };
  return range_length(single(start), single(limit), single(delta));
}

void range_shape(Inference& op) {
  for (int input = 0; input < 3; ++input) {
    // Old graphs have vectors of one for scalars.
    require(op.shape(input).rank() == 0 || op.shape(input).is_compatible_with({1}),
            "{} must be a scalar, got {}", op.input_name(input), op.type(input));
  }
  const Array* start = op.value(0);
  const Array* limit = op.value(1);
  const Array* delta = op.value(2);
  if (start == nullptr || limit == nullptr || delta == nullptr)
    return op.set_shape(0, {kUnknownDim});
  const int64_t length = range_length(*start, *limit, *delta);
  op.set_shape(0, {length});
  if (!is_short_index_vector(op.output(0).type)) return;
  PartialInts elements(length);
  for (int64_t i = 0; i < length; ++i) {
    elements[i] = i == 0 ? start->to_int() : *elements[i - 1] + delta->to_int();
  }
  op.output(0).ints = std::move(elements);
}

void lower_range(Lowering& op) {
  const Value start = ir::widen(op.input(0));
  const Value steps = op.builder().iota(start.dtype(), op.output_shape());
  op.set_output(0, ir::convert(start + steps * ir::widen(op.input(2)), op.output_dtype()));
}

void lin_space_shape(Inference& op) {
  for (int input = 0; input < 3; ++input) op.with_rank(input, 0);
  const std::optional<int64_t> count = op.integer(2);
  require(count.value_or(1) > 0, "num must be positive, got {}", count.value_or(1));
  op.set_shape(0, {count.value_or(kUnknownDim)});
}

void lower_lin_space(Lowering& op) {
  const Value start = ir::widen(op.input(0));
  const Value stop = ir::widen(op.input(1));
  const auto last = static_cast<double>(std::max<int64_t>(op.output_shape()[0] - 1, 1));
  const Value steps = op.builder().iota(start.dtype(), op.output_shape());
  const Value points =
      ir::select(ir::equal(steps, last), stop, start + steps * ((stop - start) / last));
  op.set_output(0, ir::convert(points, op.output_dtype()));
}

void register_sequence_ops(OpRegistry& ops) {
  add_scans(ops);
  ops.add({.name = "Range",
           .doc = "start, start + delta and so on, up to but without limit.",
           .signature = "start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx "
                        "where Tidx: float|signed|uint16|uint32",
           .shape = range_shape,
           .lower = lower_range,
           .gradient = no_gradient});
  ops.add({.name = "LinSpace",
           .doc = "num evenly spaced numbers from start to stop.",
           .signature = "start: T, stop: T, num: Tidx -> output: T where T: float, Tidx: index",
           .shape = lin_space_shape,
           .lower = lower_lin_space,
           .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kSequenceFamily = {"Scans and sequences", register_sequence_ops};

}  // namespace rillet::ops
