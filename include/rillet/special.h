// Special functions, element by element. They are computed in double precision and then rounded to
// the operands' dtype. Outside their domains they give NaN.
#pragma once

#include "rillet/operation.h"

namespace rillet {

/// The logarithm of the magnitude of the gamma function.
RILLET_API Tensor lgamma(const Operand& x);
/// The derivative of `lgamma`.
RILLET_API Tensor digamma(const Operand& x);
/// The derivative of `digamma` of a whole `order`. Only `x` has a gradient.
RILLET_API Tensor polygamma(const Operand& order, const Operand& x);
/// The Hurwitz zeta function: the sum of `pow(q + n, -x)` over n >= 0. Only `q` has a gradient.
RILLET_API Tensor zeta(const Operand& x, const Operand& q);
/// The regularised lower incomplete gamma function P(a, x).
RILLET_API Tensor igamma(const Operand& a, const Operand& x);
/// `1 - igamma(a, x)`, accurate where it is small.
RILLET_API Tensor igammac(const Operand& a, const Operand& x);
/// The regularised incomplete beta function. Operands are scalars or have one shape. Only `x` has a
/// gradient.
RILLET_API Tensor betainc(const Operand& a, const Operand& b, const Operand& x);
/// The inverse of `erf`.
RILLET_API Tensor erfinv(const Operand& x);
/// The quantile function of the standard normal distribution.
RILLET_API Tensor ndtri(const Operand& p);

/// The Bessel functions of the first and the second kind, of orders 0 and 1.
RILLET_API Tensor bessel_j0(const Operand& x);
RILLET_API Tensor bessel_j1(const Operand& x);
RILLET_API Tensor bessel_y0(const Operand& x);
RILLET_API Tensor bessel_y1(const Operand& x);
/// The modified Bessel functions.
RILLET_API Tensor bessel_i0(const Operand& x);
RILLET_API Tensor bessel_i1(const Operand& x);
RILLET_API Tensor bessel_k0(const Operand& x);
RILLET_API Tensor bessel_k1(const Operand& x);
/// The same scaled so that they stay in range: I by `exp(-abs(x))`, and K by `exp(x)`.
RILLET_API Tensor bessel_i0e(const Operand& x);
RILLET_API Tensor bessel_i1e(const Operand& x);
RILLET_API Tensor bessel_k0e(const Operand& x);
RILLET_API Tensor bessel_k1e(const Operand& x);

}  // namespace rillet
