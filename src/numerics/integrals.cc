// Special functions that are defined by integrals. Each sums a power series near 0, and another
// expansion from where that one has become accurate to double precision.
#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "numerics/special.h"

namespace rillet::numerics {
namespace {

using Complex = std::complex<double>;

constexpr double kPi = std::numbers::pi;

/// The sum over n >= 0 of `weight(n) * t(n)`, where t(0) = 1 and `t(n) = t(n - 1) * ratio(n)`.
/// It ends when a term no longer counts, or else after `most` terms.
template <class Ratio, class Weight>
auto series(int most, Ratio ratio, Weight weight) {
  decltype(ratio(1.0)) factor = 1;
  auto total = factor * weight(0.0);
  for (int step = 1; step < most; ++step) {
    const auto n = static_cast<double>(step);
    factor *= ratio(n);
    const auto term = factor * weight(n);
    total += term;
    if (std::abs(term) < std::abs(total) * std::numeric_limits<double>::epsilon() / 4) break;
  }
  return total;
}

constexpr int kConvergentTerms = 200;
/// The asymptotic series below shrink for this many terms, and grow afterwards.
constexpr int kAsymptoticTerms = 40;

double unweighted(double /*n*/) { return 1; }
double odd_reciprocal(double n) { return 1 / ((2 * n) + 1); }

/// C(x) + i S(x).
Complex fresnel(double x) {
  if (x < 0) return -fresnel(-x);
  if (x > 1e16) return {0.5, 0.5};
  const Complex phase(0, kPi / 2 * x * x);
  if (x < 2)
    return x * series(kConvergentTerms, [&](double n) { return phase / n; }, odd_reciprocal);
  // The continued fraction of the complementary error function, from the inside out.
  Complex tail = 0;
  for (int step = kConvergentTerms; step > 0; --step) {
    const double n = 2.0 * step;
    tail = n * (n - 1) / (1 + (2 * n) - (2.0 * phase) - tail);
  }
  return Complex(0.5, 0.5) - (x * std::exp(phase) / (1.0 - (2.0 * phase) - tail));
}

/// Li2(z) for z <= 1, reflected into [0, 1/2].
double dilogarithm(double z) {
  if (z == 1) return kPi * kPi / 6;
  if (z < 0) {
    const double logarithm = std::log1p(-z);
    return -dilogarithm(std::isinf(z) ? 1 : z / (z - 1)) - (logarithm * logarithm / 2);
  }
  if (z > 0.5) return dilogarithm(1) - (std::log(z) * std::log1p(-z)) - dilogarithm(1 - z);
  const auto inverse_square = [](double n) { return 1 / ((n + 1) * (n + 1)); };
  return z * series(kConvergentTerms, [&](double /*n*/) { return z; }, inverse_square);
}

}  // namespace

double dawson(Arguments x) {
  const double square = x[0] * x[0];
  if (std::abs(x[0]) < 6.5) {
    return x[0] * std::exp(-square) *
           series(kConvergentTerms, [&](double n) { return square / n; }, odd_reciprocal);
  }
  return series(
             kAsymptoticTerms, [&](double n) { return (n - 0.5) / square; }, unweighted) /
         (2 * x[0]);
}

double expint(Arguments x) {
  const double t = x[0];
  if (t < 40) {
    const double sum = series(
        kConvergentTerms, [&](double n) { return t / (n + 1); },
        [](double n) { return 1 / (n + 1); });
    return std::numbers::egamma + std::log(t) + (t * sum);
  }
  if (std::isinf(t)) return t;
  return std::exp(t) / t * series(kAsymptoticTerms, [&](double n) { return n / t; }, unweighted);
}

double fresnel_cos(Arguments x) { return fresnel(x[0]).real(); }
double fresnel_sin(Arguments x) { return fresnel(x[0]).imag(); }

double spence(Arguments x) { return x[0] >= 0 ? dilogarithm(1 - x[0]) : NAN; }

}  // namespace rillet::numerics
