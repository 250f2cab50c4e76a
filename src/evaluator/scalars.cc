#include "evaluator/scalars.h"

namespace rillet::reference {
namespace {

using enum ir::ScalarOp;

Complex exp_minus_one(Complex z) {
  const double half_sine = std::sin(z.imag() / 2);
  return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * half_sine * half_sine),
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex log_one_plus(Complex z) {
  if (std::abs(z) > 0.5) return std::log(1.0 + z);
  return {std::log1p((2 * z.real()) + std::norm(z)) / 2, std::arg(1.0 + z)};
}

// clang-format off

template <std::integral W>
UnaryFunction<W> special_function(ir::ScalarOp op, W /*tag*/) {
  switch (op) {
    case negate:  return [](W x) { return minus(W{0}, x); };
    case abs:     return [](W x) { return x > 0 ? x : minus(W{0}, x); };
    case sign:    return [](W x) { return x > 0 ? W{1} : minus(W{0}, W(x != 0)); };
    case bit_not: return [](W x) { return ~x; };
    case floor:
    case ceil:
    case round:   return [](W x) { return x; };
    default:      return nullptr;
  }
}

UnaryFunction<double> special_function(ir::ScalarOp op, double /*tag*/) {
  switch (op) {
    case sign:  return [](double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); };
    case floor: return [](double x) { return std::floor(x); };
    case ceil:  return [](double x) { return std::ceil(x); };
    case round: return [](double x) { return std::nearbyint(x); };
    case expm1: return [](double x) { return std::expm1(x); };
    case log1p: return [](double x) { return std::log1p(x); };
    case erf:   return [](double x) { return std::erf(x); };
    case erfc:  return [](double x) { return std::erfc(x); };
    default:    return nullptr;
  }
}

UnaryFunction<Complex> special_function(ir::ScalarOp op, Complex /*tag*/) {
  switch (op) {
    case sign:  return [](Complex x) { return x == 0.0 ? x : x / std::abs(x); };
    case expm1: return exp_minus_one;
    case log1p: return log_one_plus;
    case real:  return [](Complex x) { return Complex(x.real()); };
    case imag:  return [](Complex x) { return Complex(x.imag()); };
    default:    return nullptr;
  }
}

/// The functions that real and complex numbers spell alike.
template <class W>
UnaryFunction<W> analytic_function(ir::ScalarOp op) {
  switch (op) {
    case negate:   return [](W x) { return -x; };
    case abs:      return [](W x) { return W(std::abs(x)); };
    case sqrt:     return [](W x) { return std::sqrt(x); };
    case rsqrt:    return [](W x) { return 1.0 / std::sqrt(x); };
    case exp:      return [](W x) { return std::exp(x); };
    case log:      return [](W x) { return std::log(x); };
    case sin:      return [](W x) { return std::sin(x); };
    case cos:      return [](W x) { return std::cos(x); };
    case tan:      return [](W x) { return std::tan(x); };
    case asin:     return [](W x) { return std::asin(x); };
    case acos:     return [](W x) { return std::acos(x); };
    case atan:     return [](W x) { return std::atan(x); };
    case sinh:     return [](W x) { return std::sinh(x); };
    case cosh:     return [](W x) { return std::cosh(x); };
    case tanh:     return [](W x) { return std::tanh(x); };
    case asinh:    return [](W x) { return std::asinh(x); };
    case acosh:    return [](W x) { return std::acosh(x); };
    case atanh:    return [](W x) { return std::atanh(x); };
    case logistic: return [](W x) { return 1.0 / (1.0 + std::exp(-x)); };
    default:       return nullptr;
  }
}

// clang-format on

}  // namespace

void unsupported(ir::ScalarOp op, DType dtype) {
  fail(ErrorCode::unimplemented, "{} is not defined for {}", to_string(op), dtype);
}

template <class Wide>
UnaryFunction<Wide> unary_function(ir::ScalarOp op) {
  if constexpr (!std::integral<Wide>) {
    if (const UnaryFunction<Wide> function = analytic_function<Wide>(op)) return function;
  }
  return special_function(op, Wide{});
}

template <class Wide>
BinaryFunction<Wide> binary_function(ir::ScalarOp op) {
  BinaryFunction<Wide> result = nullptr;
  with_binary_function<Wide>(op, [&](BinaryFunction<Wide> function) { result = function; });
  return result;
}

template UnaryFunction<int64_t> unary_function(ir::ScalarOp);
template UnaryFunction<uint64_t> unary_function(ir::ScalarOp);
template UnaryFunction<double> unary_function(ir::ScalarOp);
template UnaryFunction<Complex> unary_function(ir::ScalarOp);
template BinaryFunction<int64_t> binary_function(ir::ScalarOp);
template BinaryFunction<uint64_t> binary_function(ir::ScalarOp);
template BinaryFunction<double> binary_function(ir::ScalarOp);
template BinaryFunction<Complex> binary_function(ir::ScalarOp);

}  // namespace rillet::reference
