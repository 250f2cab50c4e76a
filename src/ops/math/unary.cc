// Functions of one number, and the ops that TensorFlow has for their gradients.
#include <limits>
#include <numbers>

#include "ops/math/elementwise.h"
#include "rillet/fills.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

constexpr std::string_view kInexact = "float|complex";
constexpr std::string_view kSigned = "float|complex|signed";
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value sign_without_minus_zero(Value x) { return ir::unary(ScalarOp::sign, x) + 0; }

void add_algebraic(OpRegistry& ops) {
  ops.add(unary_op("Neg", "-x.", kSigned, Elementwise(ScalarOp::negate),
                   derivative([](At p) { return -p.g; })));
  ops.add(unary_op("Abs", "|x|.", "float|signed", Elementwise(ScalarOp::abs),
                   derivative([](At p) { return p.g * sign(p.x); })));
  ops.add(unary_op("Sign", "x / |x|, or 0.", kSigned, Elementwise(sign_without_minus_zero),
                   derivative([](At p) { return zeros_like(p.x); })));
  ops.add(unary_op("Square", "x * x.", "number", Elementwise([](Value x) { return x * x; }),
                   derivative([](At p) { return p.g * (2 * p.x); })));
  ops.add(unary_op("Reciprocal", "1 / x.", kInexact, Elementwise([](Value x) { return 1 / x; }),
                   derivative([](At p) { return call("ReciprocalGrad", {conj(p.z), p.g}); })));
  ops.alias("Inv", "Reciprocal");
  ops.add(unary_op("Sqrt", "The square root.", kInexact, Elementwise(ScalarOp::sqrt),
                   derivative([](At p) { return call("SqrtGrad", {conj(p.z), p.g}); })));
  ops.add(unary_op("Rsqrt", "1 / sqrt(x).", kInexact, Elementwise(ScalarOp::rsqrt),
                   derivative([](At p) { return call("RsqrtGrad", {conj(p.z), p.g}); })));

  ops.add(unary_op("Floor", "Rounds down.", "float", Elementwise(ScalarOp::floor)));
  ops.add(unary_op("Ceil", "Rounds up.", "float", Elementwise(ScalarOp::ceil)));
  ops.add(unary_op("Round", "Rounds to nearest, ties to even.", "float|signed",
                   Elementwise(ScalarOp::round)));
  ops.alias("Rint", "Round");
}

Tensor erf_slope(const Tensor& x) { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)); }

void add_transcendental(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, ScalarOp op, Partial by_x) {
    ops.add(unary_op(name, doc, kInexact, Elementwise(op), derivative(by_x)));
  };
  add("Exp", "e to the power x.", ScalarOp::exp, [](At p) { return p.g * p.z; });
  add("Expm1", "exp(x) - 1.", ScalarOp::expm1, [](At p) { return p.g * exp(p.x); });
  add("Log", "The natural logarithm.", ScalarOp::log, [](At p) { return p.g / p.x; });
  add("Log1p", "log(1 + x).", ScalarOp::log1p, [](At p) { return p.g / (1 + p.x); });
  add("Sigmoid", "1 / (1 + exp(-x)).", ScalarOp::logistic,
      [](At p) { return call("SigmoidGrad", {p.z, p.g}); });

  add("Sin", "The sine.", ScalarOp::sin, [](At p) { return p.g * cos(p.x); });
  add("Cos", "The cosine.", ScalarOp::cos, [](At p) { return -p.g * sin(p.x); });
  add("Tan", "The tangent.", ScalarOp::tan, [](At p) { return p.g / square(cos(p.x)); });
  add("Asin", "The inverse sine.", ScalarOp::asin,
      [](At p) { return p.g / sqrt(1 - square(p.x)); });
  add("Acos", "The inverse cosine.", ScalarOp::acos,
      [](At p) { return -p.g / sqrt(1 - square(p.x)); });
  add("Atan", "The inverse tangent.", ScalarOp::atan, [](At p) { return p.g / (1 + square(p.x)); });

  add("Sinh", "The hyperbolic sine.", ScalarOp::sinh, [](At p) { return p.g * cosh(p.x); });
  add("Cosh", "The hyperbolic cosine.", ScalarOp::cosh, [](At p) { return p.g * sinh(p.x); });
  add("Tanh", "The hyperbolic tangent.", ScalarOp::tanh,
      [](At p) { return call("TanhGrad", {p.z, p.g}); });
  add("Asinh", "The inverse of sinh.", ScalarOp::asinh, [](At p) { return p.g / cosh(p.z); });
  add("Acosh", "The inverse of cosh.", ScalarOp::acosh, [](At p) { return p.g / sinh(p.z); });
  add("Atanh", "The inverse of tanh.", ScalarOp::atanh,
      [](At p) { return p.g / (1 - square(p.x)); });

  ops.add(unary_op("Erf", "The error function.", "float", Elementwise(ScalarOp::erf),
                   derivative([](At p) { return p.g * erf_slope(p.x); })));
  ops.add(unary_op("Erfc", "1 - erf(x).", "float", Elementwise(ScalarOp::erfc),
                   derivative([](At p) { return -p.g * erf_slope(p.x); })));
}

/// A zero gradient stays zero where the slope is infinite, as at sqrt(0).
Value unless_zero(Value dy, Value gradient) { return ir::select(ir::equal(dy, 0), 0, gradient); }

// These take the forward op's output y and its gradient dy, which a `Point` calls x and y. The
// first three conjugate their y, so its gradient is conjugated too.
void add_gradient_ops(OpRegistry& ops) {
  const auto add = [&](const std::string& forward, const Elementwise& formula, Partial by_y,
                       Partial by_dy) {
    ops.add({.name = forward + "Grad",
             .doc = "The gradient of " + forward + ", from its output.",
             .signature = "y: T, dy: T -> z: T where T: float|complex",
             .shape = merged_shape,
             .lower = formula,
             .gradient = derivatives(by_y, by_dy)});
  };
  add(
      "Reciprocal", [](Value y, Value dy) { return unless_zero(dy, -dy * ir::conjugate(y * y)); },
      [](At p) { return -2 * conj(p.g * p.y) * p.x; },
      [](At p) { return call("ReciprocalGrad", {p.x, p.g}); });
  ops.alias("InvGrad", "ReciprocalGrad");
  add(
      "Sqrt", [](Value y, Value dy) { return unless_zero(dy, 0.5 * dy / ir::conjugate(y)); },
      [](At p) { return -conj(p.g * p.z) / p.x; }, [](At p) { return 0.5 * p.g / conj(p.x); });
  add(
      "Rsqrt",
      [](Value y, Value dy) {
        const Value root = ir::conjugate(y);
        return unless_zero(dy, -0.5 * (dy * root) * (root * root));
      },
      [](At p) { return -1.5 * conj(p.g * p.y) * square(p.x); },
      [](At p) { return call("RsqrtGrad", {p.x, p.g}); });
  add(
      "Tanh", [](Value y, Value dy) { return dy * (1 - y * y); },
      [](At p) { return -2 * p.g * p.y * p.x; }, [](At p) { return call("TanhGrad", {p.x, p.g}); });
  add(
      "Sigmoid", [](Value y, Value dy) { return dy * y * (1 - y); },
      [](At p) { return p.g * p.y * (1 - 2 * p.x); },
      [](At p) { return call("SigmoidGrad", {p.x, p.g}); });
}

void add_tests(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, const Elementwise& formula) {
    OpDef def = unary_op(name, doc, "float", formula);
    def.signature = "x: T -> y: bool where T: float";
    ops.add(std::move(def));
  };
  add("IsNan", "Whether x is NaN.", [](Value x) { return ir::not_equal(x, x); });
  add("IsInf", "Whether x is infinite.", [](Value x) { return ir::equal(ir::abs(x), kInfinity); });
  add("IsFinite", "Whether x is neither infinite nor NaN.",
      [](Value x) { return ir::abs(x) < kInfinity; });
}

void register_unary_ops(OpRegistry& ops) {
  add_algebraic(ops);
  add_transcendental(ops);
  add_gradient_ops(ops);
  add_tests(ops);
}

}  // namespace

extern const OpFamily kUnaryFamily = {"Unary math", register_unary_ops};

}  // namespace rillet::ops
