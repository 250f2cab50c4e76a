// Gamma, beta, Bessel and other special functions.
#include "rillet/special.h"

#include <numbers>

#include "numerics/special.h"
#include "ops/math/elementwise.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using Function = double (*)(numerics::Arguments);

OpDef special_op(const char* name, const char* doc, std::string signature, Function function,
                 GradientRule gradient) {
  const auto lower = [name, function](Lowering& op) {
    op.set_output(0, ir::convert(map_on_host(name, op.inputs(), function), op.output_dtype()));
  };
  return {.name = name,
          .doc = doc,
          .signature = std::move(signature) + " where T: float",
          .shape = broadcast_shape,
          .lower = lower,
          .gradient = std::move(gradient)};
}

OpDef one_argument(const char* name, const char* doc, Function function, Partial by_x) {
  return special_op(name, doc, "x: T -> y: T", function, derivative(by_x));
}

/// The density of the gamma distribution of shape `a`.
Tensor gamma_density(const Tensor& a, const Tensor& x) {
  return exp(xlogy(a - 1, x) - x - lgamma(a));
}

void betainc_shape(Inference& op) {
  broadcast_shape(op);
  for (int input = 0; input < op.num_inputs(); ++input) {
    require(
        op.shape(input).rank() == 0 || op.shape(input).is_compatible_with(op.output(0).type.shape),
        "operands must be scalars or have one shape, got {}, {} and {}", op.shape(0), op.shape(1),
        op.shape(2));
  }
}

void betainc_gradient(Backprop& op) {
  const Tensor& a = op.input(0);
  const Tensor& b = op.input(1);
  const Tensor& x = op.input(2);
  const Tensor log_beta = lgamma(a) + lgamma(b) - lgamma(a + b);
  op.set(2, unbroadcast(op.upstream() * exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta), x));
}

void add_gamma_family(OpRegistry& ops) {
  ops.add(one_argument("Lgamma", "The logarithm of |Gamma(x)|.", numerics::lgamma,
                       [](At p) { return p.g * digamma(p.x); }));
  ops.add(one_argument("Digamma", "The derivative of Lgamma.", numerics::digamma,
                       [](At p) { return p.g * polygamma(1, p.x); }));
  ops.add(special_op("Polygamma", "The derivative of Digamma of order a.", "a: T, x: T -> z: T",
                     numerics::polygamma,
                     derivatives(nullptr, [](At p) { return p.g * polygamma(p.x + 1, p.y); })));
  ops.add(special_op("Zeta", "The Hurwitz zeta function.", "x: T, q: T -> z: T", numerics::zeta,
                     derivatives(nullptr, [](At p) { return -p.g * p.x * zeta(p.x + 1, p.y); })));
  ops.add(special_op("Igamma", "The regularised lower incomplete gamma function.",
                     "a: T, x: T -> z: T", numerics::igamma,
                     derivatives([](At p) { return p.g * call("IgammaGradA", {p.x, p.y}); },
                                 [](At p) { return p.g * gamma_density(p.x, p.y); })));
  ops.add(special_op("Igammac", "The regularised upper incomplete gamma function.",
                     "a: T, x: T -> z: T", numerics::igammac,
                     derivatives([](At p) { return -p.g * call("IgammaGradA", {p.x, p.y}); },
                                 [](At p) { return -p.g * gamma_density(p.x, p.y); })));
  ops.add(special_op("IgammaGradA", "The derivative of Igamma by a.", "a: T, x: T -> z: T",
                     numerics::igamma_derivative_by_a, nullptr));
  ops.add(special_op("RandomGammaGrad", "The derivative of a gamma-distributed sample by alpha.",
                     "alpha: T, sample: T -> output: T", numerics::gamma_sample_derivative_by_alpha,
                     nullptr));
  OpDef beta = special_op("Betainc", "The regularised incomplete beta function.",
                          "a: T, b: T, x: T -> z: T", numerics::betainc, betainc_gradient);
  beta.shape = betainc_shape;
  ops.add(std::move(beta));
}

/// `y / x` for a function that is `x / 2` near 0.
Tensor ratio_to_argument(At p) { return where(p.x == 0, 0.5, divide_no_nan(p.z, p.x)); }

void add_bessel_functions(OpRegistry& ops) {
  const auto add = [&](const char* name, const char* doc, Function function, Partial by_x) {
    ops.add(one_argument(name, doc, function, by_x));
  };
  add("BesselJ0", "The Bessel function J0.", numerics::bessel_j0,
      [](At p) { return -p.g * bessel_j1(p.x); });
  add("BesselJ1", "The Bessel function J1.", numerics::bessel_j1,
      [](At p) { return p.g * (bessel_j0(p.x) - ratio_to_argument(p)); });
  add("BesselY0", "The Bessel function Y0.", numerics::bessel_y0,
      [](At p) { return -p.g * bessel_y1(p.x); });
  add("BesselY1", "The Bessel function Y1.", numerics::bessel_y1,
      [](At p) { return p.g * (bessel_y0(p.x) - p.z / p.x); });
  add("BesselI0", "The modified Bessel function I0.", numerics::bessel_i0,
      [](At p) { return p.g * bessel_i1(p.x); });
  add("BesselI1", "The modified Bessel function I1.", numerics::bessel_i1,
      [](At p) { return p.g * (bessel_i0(p.x) - ratio_to_argument(p)); });
  add("BesselK0", "The modified Bessel function K0.", numerics::bessel_k0,
      [](At p) { return -p.g * bessel_k1(p.x); });
  add("BesselK1", "The modified Bessel function K1.", numerics::bessel_k1,
      [](At p) { return -p.g * (bessel_k0(p.x) + p.z / p.x); });
  add("BesselI0e", "exp(-|x|) * I0(x).", numerics::bessel_i0e,
      [](At p) { return p.g * (bessel_i1e(p.x) - sign(p.x) * p.z); });
  add("BesselI1e", "exp(-|x|) * I1(x).", numerics::bessel_i1e,
      [](At p) { return p.g * (bessel_i0e(p.x) - sign(p.x) * p.z - ratio_to_argument(p)); });
  add("BesselK0e", "exp(x) * K0(x).", numerics::bessel_k0e,
      [](At p) { return p.g * (p.z - bessel_k1e(p.x)); });
  add("BesselK1e", "exp(x) * K1(x).", numerics::bessel_k1e,
      [](At p) { return p.g * (p.z - p.z / p.x - bessel_k0e(p.x)); });
}

Tensor fresnel_phase(const Tensor& x) { return std::numbers::pi / 2 * square(x); }

void add_integrals(OpRegistry& ops) {
  ops.add(one_argument("Dawsn", "Dawson's integral.", numerics::dawson,
                       [](At p) { return p.g * (1 - 2 * p.x * p.z); }));
  ops.add(one_argument("Expint", "The exponential integral Ei, for positive x.", numerics::expint,
                       [](At p) { return p.g * exp(p.x) / p.x; }));
  ops.add(one_argument("FresnelCos", "The Fresnel cosine integral.", numerics::fresnel_cos,
                       [](At p) { return p.g * cos(fresnel_phase(p.x)); }));
  ops.add(one_argument("FresnelSin", "The Fresnel sine integral.", numerics::fresnel_sin,
                       [](At p) { return p.g * sin(fresnel_phase(p.x)); }));
  ops.add(one_argument("Spence", "The dilogarithm of 1 - x.", numerics::spence,
                       [](At p) { return p.g * where(p.x == 1, -1, log(p.x) / (1 - p.x)); }));
}

ir::Value polynomial(ir::Value x, std::initializer_list<double> coefficients) {
  ir::Value sum = x.builder().scalar(x.dtype(), *coefficients.begin());
  for (const double coefficient : std::span(coefficients).subspan(1)) sum = sum * x + coefficient;
  return sum;
}

/// The fits of M. Giles, "Approximating the erfinv function", which hold to float32's precision.
ir::Value single_erfinv(ir::Value x) {
  const ir::Value w = -ir::log((1 - x) * (1 + x));
  const ir::Value centre =
      polynomial(w - 2.5, {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06,
                           0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941});
  const ir::Value tail = polynomial(
      ir::sqrt(w) - 3, {-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844,
                        0.00573950773, -0.0076224613, 0.00943887047, 1.00167406, 2.83297682});
  return ir::select(w < 5, centre, ir::select(ir::equal(ir::abs(x), 1), w, tail)) * x;
}

OpDef erfinv_op(Partial by_x) {
  OpDef def = one_argument("Erfinv", "The inverse of Erf.", numerics::erfinv, by_x);
  def.lower = [in_double = def.lower](Lowering& op) {
    if (op.dtype(0) == DType::float64) return in_double(op);
    const Elementwise formula(single_erfinv);
    formula(op);
  };
  return def;
}

void register_special_ops(OpRegistry& ops) {
  static constexpr double kRootOfPi = 1 / std::numbers::inv_sqrtpi;
  add_gamma_family(ops);
  add_bessel_functions(ops);
  add_integrals(ops);
  ops.add(erfinv_op([](At p) { return p.g * (kRootOfPi / 2) * exp(square(p.z)); }));
  ops.add(one_argument(
      "Ndtri", "The quantile function of the standard normal distribution.", numerics::ndtri,
      [](At p) { return p.g * (kRootOfPi * std::numbers::sqrt2) * exp(square(p.z) / 2); }));
}

}  // namespace

extern const OpFamily kSpecialFamily = {"Special functions", register_special_ops};

}  // namespace rillet::ops
