// Special functions in double precision. Outside their domains they give NaN.
#pragma once

#include <span>

namespace rillet::numerics {

/// As many as the function takes, in the order of its usual notation.
using Arguments = std::span<const double>;

double lgamma(Arguments x);
double digamma(Arguments x);
double polygamma(Arguments x);
double zeta(Arguments x);
double igamma(Arguments x);
double igammac(Arguments x);
double igamma_derivative_by_a(Arguments x);
double gamma_sample_derivative_by_alpha(Arguments x);
double betainc(Arguments x);
double ndtri(Arguments x);
double erfinv(Arguments x);

// In integrals.cc, since Eigen lacks them.
double dawson(Arguments x);
double expint(Arguments x);
double fresnel_cos(Arguments x);
double fresnel_sin(Arguments x);
double spence(Arguments x);

double bessel_i0(Arguments x);
double bessel_i0e(Arguments x);
double bessel_i1(Arguments x);
double bessel_i1e(Arguments x);
double bessel_j0(Arguments x);
double bessel_j1(Arguments x);
double bessel_k0(Arguments x);
double bessel_k0e(Arguments x);
double bessel_k1(Arguments x);
double bessel_k1e(Arguments x);
double bessel_y0(Arguments x);
double bessel_y1(Arguments x);

}  // namespace rillet::numerics
