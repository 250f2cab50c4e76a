// Arithmetic on two or more tensors.
#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "ops/lists/stacked_lists.h"
#include "ops/lists/tensor_list.h"
#include "ops/math/elementwise.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

// Shape arithmetic.

using IntegerRule = std::optional<int64_t> (*)(int64_t, int64_t);

/// Lets what is known of short integer vectors flow through the op.
OpDef with_known_integers(OpDef def, IntegerRule rule) {
  def.shape = [rule](Inference& op) {
    broadcast_shape(op);
    if (!is_short_index_vector(op.output(0).type)) return;
    const std::optional<PartialInts> a = op.constant_ints(0);
    const std::optional<PartialInts> b = op.constant_ints(1);
    if (!a || !b) return;
    // Within int32, nothing overflows here and nothing wraps around in the run.
    const auto is_small = [](std::optional<int64_t> x) { return x && std::in_range<int32_t>(*x); };
    PartialInts results(op.output(0).type.shape.num_elements());
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<int64_t> x = (*a)[i % a->size()];
      const std::optional<int64_t> y = (*b)[i % b->size()];
      if (is_small(x) && is_small(y) && is_small(rule(*x, *y))) results[i] = rule(*x, *y);
    }
    op.output(0).ints = std::move(results);
  };
  return def;
}

std::optional<int64_t> known_quotient(int64_t x, int64_t y) {
  return x >= 0 && y > 0 ? std::optional(x / y) : std::nullopt;
}

std::optional<int64_t> known_remainder(int64_t x, int64_t y) {
  return x >= 0 && y > 0 ? std::optional(x % y) : std::nullopt;
}

// Integer operands that are errors.

void refuse_zeros(const Array& divisors) {
  dispatch(kIntegerTypes, divisors.dtype(), [&]<class T>() {
    const std::span<const T> all = divisors.data<T>();
    require(std::find(all.begin(), all.end(), 0) == all.end(), "integer division by zero");
  });
}

void refuse_negatives(const Array& exponents) {
  for (const int64_t exponent : exponents.to_ints()) {
    require(exponent >= 0, "an integer cannot be raised to the negative power {}", exponent);
  }
}

/// Applies `inspect` to an integer second operand: now if it is constant, or else in every run.
LoweringRule checked(void (*inspect)(const Array&), const Elementwise& formula) {
  return [=](Lowering& op) {
    if (is_integer(op.dtype(1)) && op.output_shape().num_elements() > 0) {
      if (const Array* known = op.constant(1)) {
        inspect(*known);
      } else {
        op.builder().check({op.input(1)}, [=](std::span<const Array> y) { inspect(y[0]); });
      }
    }
    formula(op);
  };
}

// Division.

/// Whether the truncated quotient, which left `rest`, is above the exact one.
Value was_rounded_up(Value rest, Value y) {
  return ir::not_equal(rest, 0) & ((rest < 0) ^ (y < 0));
}

Value floor_quotient(Value x, Value y) {
  const Value quotient = x / y;
  if (!is_integer(x.dtype())) return ir::floor(quotient);
  return ir::select(was_rounded_up(x % y, y), quotient - 1, quotient);
}

Value floor_remainder(Value x, Value y) {
  const Value rest = x % y;
  return ir::select(was_rounded_up(rest, y), rest + y, rest);
}

Value truncated_quotient(Value x, Value y) {
  const Value quotient = x / y;
  if (is_integer(x.dtype())) return quotient;
  return ir::select(quotient < 0, ir::unary(ScalarOp::ceil, quotient), ir::floor(quotient));
}

Tensor unchanged(At p) { return p.g; }

void add_divisions(OpRegistry& ops) {
  ops.add(binary_op(
      "RealDiv", "x / y. Integers are rounded towards zero.", "number",
      checked(refuse_zeros, ScalarOp::divide),
      derivatives([](At p) { return p.g / p.y; }, [](At p) { return p.g * (-p.z / p.y); })));
  ops.alias("Div", "RealDiv");
  ops.add(with_known_integers(
      binary_op("FloorDiv", "x / y, rounded down.", "real", checked(refuse_zeros, floor_quotient)),
      known_quotient));
  ops.add(with_known_integers(binary_op("TruncateDiv", "x / y, rounded towards zero.", "real",
                                        checked(refuse_zeros, truncated_quotient)),
                              known_quotient));
  ops.add(with_known_integers(
      binary_op("FloorMod", "The remainder that has the sign of y.", "real",
                checked(refuse_zeros, floor_remainder),
                derivatives(unchanged, [](At p) { return -p.g * floor_divide(p.x, p.y); })),
      known_remainder));
  ops.add(with_known_integers(
      binary_op(
          "TruncateMod", "The remainder that has the sign of x.", "real",
          checked(refuse_zeros, ScalarOp::remainder),
          derivatives(unchanged, [](At p) { return -p.g * call("TruncateDiv", {p.x, p.y}); })),
      known_remainder));
  ops.alias("Mod", "TruncateMod");
}

// Sums, products and powers.

void join_strings(std::span<const Array> operands, std::span<Array> results) {
  const auto x = operands[0].data<std::string>();
  std::transform(x.begin(), x.end(), operands[1].data<std::string>().begin(),
                 results[0].mutable_data<std::string>().begin(), std::plus());
}

Value sum_or_join(Value x, Value y) {
  if (x.dtype() != DType::string) return x + y;
  const Shape shape = broadcast_shapes(x.shape(), y.shape());
  return x.builder().host_call(
      {.name = "join", .function = join_strings, .results = {{DType::string, shape}}},
      {ir::broadcast_to(x, shape), ir::broadcast_to(y, shape)})[0];
}

Value squared_distance(Value x, Value y) {
  const Value difference = x - y;
  return ir::conjugate(difference) * difference;
}

Tensor distance_slope(At p) { return 2 * cast(real(p.g), p.g.dtype()) * conj(p.x - p.y); }

/// Models square and cube through Pow, and products are much quicker than exp and log.
void lower_power(Lowering& op) {
  const Array* exponent = op.constant(1);
  const bool is_fixed = exponent != nullptr && exponent->rank() == 0 && is_floating(op.dtype(1));
  const double power = is_fixed ? exponent->to_double() : 0;
  if (power == 1) return op.set_output(0, op.input(0));
  if (power == 2) return Elementwise([](Value x) { return x * x; })(op);
  if (power == 3) return Elementwise([](Value x) { return x * x * x; })(op);
  checked(refuse_negatives, ScalarOp::power)(op);
}

/// Where the base has no real logarithm, the exponent gets no gradient.
Tensor power_by_exponent(At p) {
  const Tensor has_logarithm = is_complex(p.x.dtype()) ? p.x != 0 : p.x > 0;
  return p.g * p.z * log(where(has_logarithm, p.x, 1));
}

void lower_sum_of_all(Lowering& op) {
  if (op.dtype(0) == DType::variant) return lower_list_sum(op);
  Value total = ir::widen(op.input(0));
  for (const Value term : op.inputs(1)) total = total + ir::widen(term);
  op.set_output(0, ir::convert(total, op.output_dtype()));
}

void pass_gradient_to_all(Backprop& op) {
  for (int input = 0; input < op.num_inputs(); ++input) op.set(input, op.raw_upstream());
}

void add_basics(OpRegistry& ops) {
  using Known = std::optional<int64_t>;
  for (const auto& [name, types] : {std::pair("Add", "number|string"), {"AddV2", "number"}}) {
    ops.add(with_known_integers(binary_op(name, "x + y.", types, Elementwise(sum_or_join),
                                          derivatives(unchanged, unchanged)),
                                [](int64_t x, int64_t y) -> Known { return x + y; }));
  }
  ops.add(with_known_integers(binary_op("Sub", "x - y.", "number", Elementwise(ScalarOp::subtract),
                                        derivatives(unchanged, [](At p) { return -p.g; })),
                              [](int64_t x, int64_t y) -> Known { return x - y; }));
  ops.add(with_known_integers(
      binary_op("Mul", "x * y.", "number", Elementwise(ScalarOp::multiply),
                derivatives([](At p) { return p.g * p.y; }, [](At p) { return p.g * p.x; })),
      [](int64_t x, int64_t y) -> Known { return x * y; }));
  ops.add(with_known_integers(
      binary_op("Maximum", "The greater of x and y.", "real", Elementwise(ScalarOp::maximum),
                derivatives([](At p) { return where(p.x >= p.y, p.g, 0); },
                            [](At p) { return where(p.x >= p.y, 0, p.g); })),
      [](int64_t x, int64_t y) -> Known { return std::max(x, y); }));
  ops.add(with_known_integers(
      binary_op("Minimum", "The lesser of x and y.", "real", Elementwise(ScalarOp::minimum),
                derivatives([](At p) { return where(p.x <= p.y, p.g, 0); },
                            [](At p) { return where(p.x <= p.y, 0, p.g); })),
      [](int64_t x, int64_t y) -> Known { return std::min(x, y); }));
  ops.add(binary_op("SquaredDifference", "|x - y| squared.", "float|complex|index",
                    Elementwise(squared_distance),
                    derivatives([](At p) { return distance_slope(p); },
                                [](At p) { return -distance_slope(p); })));
  ops.add(binary_op(
      "Pow", "x to the power y.", "float|complex|signed", lower_power,
      derivatives([](At p) { return p.g * p.y * pow(p.x, p.y - 1); }, power_by_exponent)));

  OpDef sum = {.name = "AddN",
               .doc = "The sum of tensors of one shape.",
               .signature = "inputs: N*T -> sum: T where T: number|variant",
               .shape = merged_shape,
               .lower = lower_sum_of_all,
               .run = add_variants,
               .gradient = pass_gradient_to_all};
  ops.add(sum);
  sum.name = "AccumulateNV2";
  ops.add(sum);
}

// Ops in which a zero wins over an infinity or a NaN.

Value zero_where_zero(Value guard, Value result) {
  return ir::select(ir::equal(guard, 0), 0, result);
}

Tensor nonzero(const Tensor& x) { return cast(x != 0, x.dtype()); }

void add_guarded(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const Elementwise& formula, Partial by_x,
                       Partial by_y) {
    ops.add(binary_op(name, doc, "float|complex", formula, derivatives(by_x, by_y)));
  };
  add(
      "DivNoNan", "x / y, or 0 where y is 0.",
      [](Value x, Value y) { return zero_where_zero(y, x / y); },
      [](At p) { return divide_no_nan(p.g, p.y); },
      [](At p) { return p.g * divide_no_nan(-p.z, p.y); });
  add(
      "MulNoNan", "x * y, or 0 where y is 0.",
      [](Value x, Value y) { return zero_where_zero(y, x * y); },
      [](At p) { return multiply_no_nan(p.g, p.y); },
      [](At p) { return multiply_no_nan(p.x, p.g); });
  add(
      "Xdivy", "x / y, or 0 where x is 0.",
      [](Value x, Value y) { return zero_where_zero(x, x / y); },
      [](At p) { return p.g * xdivy(nonzero(p.x), p.y); },
      [](At p) { return p.g * xdivy(-p.x, square(p.y)); });
  add(
      "Xlogy", "x * log(y), or 0 where x is 0.",
      [](Value x, Value y) { return zero_where_zero(x, x * ir::log(y)); },
      [](At p) { return p.g * xlogy(nonzero(p.x), p.y); },
      [](At p) { return p.g * xdivy(p.x, p.y); });
  add(
      "Xlog1py", "x * log(1 + y), or 0 where x is 0.",
      [](Value x, Value y) { return zero_where_zero(x, x * ir::unary(ScalarOp::log1p, y)); },
      [](At p) { return p.g * xlog1py(nonzero(p.x), p.y); },
      [](At p) { return p.g * xdivy(p.x, p.y + 1); });
}

// The rest.

Value next_after(Value from, Value toward) {
  using Pair = std::span<const double>;
  const auto in_double = +[](Pair x) { return std::nextafter(x[0], x[1]); };
  const auto in_float = +[](Pair x) -> double {
    return std::nextafter(static_cast<float>(x[0]), static_cast<float>(x[1]));
  };
  return map_on_host("next_after", {from, toward},
                     from.dtype() == DType::float64 ? in_double : in_float);
}

void register_arithmetic_ops(OpRegistry& ops) {
  add_basics(ops);
  add_divisions(ops);
  add_guarded(ops);
  ops.add(
      {.name = "Atan2",
       .doc = "The angle of the point (x, y).",
       .signature = "y: T, x: T -> z: T where T: float",
       .shape = broadcast_shape,
       .lower = Elementwise(ScalarOp::atan2),
       .gradient = derivatives([](At p) { return p.y * (p.g / (square(p.x) + square(p.y))); },
                               [](At p) { return -p.x * (p.g / (square(p.x) + square(p.y))); })});
  ops.add({.name = "NextAfter",
           .doc = "The number next to x1 in the direction of x2.",
           .signature = "x1: T, x2: T -> output: T where T: float32|float64",
           .shape = broadcast_shape,
           .lower = Elementwise(next_after),
           .gradient = derivatives(unchanged, [](At p) { return zeros_like(p.g); })});
}

}  // namespace

extern const OpFamily kArithmeticFamily = {"Arithmetic", register_arithmetic_ops};

}  // namespace rillet::ops
