#include "rillet/special.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "rillet/gradients.h"

namespace rillet {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kTolerance = 1e-12;

Tensor at(double x) { return Tensor::scalar(x); }
double value(const Tensor& x) { return x.item<double>(); }

TEST(Special, GammaFamilyHasItsClosedForms) {
  EXPECT_NEAR(value(lgamma(at(5))), std::log(24.0), kTolerance);
  EXPECT_NEAR(value(digamma(at(1))), -std::numbers::egamma, kTolerance);
  EXPECT_NEAR(value(polygamma(1, at(1))), kPi * kPi / 6, kTolerance);
  EXPECT_NEAR(value(zeta(2, at(1))), kPi * kPi / 6, kTolerance);
  EXPECT_NEAR(value(igamma(1, at(2))), 1 - std::exp(-2.0), kTolerance);
  EXPECT_NEAR(value(igammac(1, at(2))), std::exp(-2.0), kTolerance);
  EXPECT_NEAR(value(betainc(3, 1, at(0.5))), 0.125, kTolerance);
}

TEST(Special, IncompleteGammaIsDifferentiableByItsShape) {
  const auto of_shape = [](const Tensor& a) { return igamma(a, 2); };
  const double slope = (value(of_shape(at(1.5 + 1e-6))) - value(of_shape(at(1.5 - 1e-6)))) / 2e-6;
  EXPECT_NEAR(value(grad(of_shape)(at(1.5))), slope, 1e-8);
}

TEST(Special, InvertsTheErrorFunction) {
  for (const double x : {-2.0, 1e-20, 0.3})
    EXPECT_NEAR(value(erfinv(at(std::erf(x)))) / x, 1, 1e-10);
  EXPECT_EQ(value(ndtri(at(1))), INFINITY);
  EXPECT_TRUE(std::isnan(value(ndtri(at(1.5)))));
}

// Their derivatives have closed forms, which the values must follow across every change of method.
TEST(Special, IntegralsFollowTheirIntegrands) {
  for (const char* op : {"Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence"}) {
    const auto integral = [op](const Tensor& x) { return call(op, {x}); };
    for (const double x : {0.5, 1.0, 2.0, 6.5, 40.0}) {
      const double slope = (value(integral(at(x + 1e-6))) - value(integral(at(x - 1e-6)))) / 2e-6;
      EXPECT_NEAR(value(grad(integral)(at(x))), slope, 1e-6 * (1 + std::abs(slope)))
          << op << " at " << x;
    }
  }
  EXPECT_NEAR(value(call("Spence", {at(0)})), kPi * kPi / 6, kTolerance);
  EXPECT_EQ(value(call("FresnelSin", {at(-INFINITY)})), -0.5);
}

TEST(Special, BesselFunctionsHaveTheirWronskians) {
  const Tensor x = at(1.7);
  const auto product = [](const Tensor& a, const Tensor& b) { return value(a) * value(b); };
  EXPECT_NEAR(product(bessel_j1(x), bessel_y0(x)) - product(bessel_j0(x), bessel_y1(x)),
              2 / (kPi * 1.7), kTolerance);
  EXPECT_NEAR(product(bessel_i0(x), bessel_k1(x)) + product(bessel_i1(x), bessel_k0(x)), 1 / 1.7,
              kTolerance);
  EXPECT_NEAR(product(bessel_i0e(x), bessel_k1e(x)) + product(bessel_i1e(x), bessel_k0e(x)),
              1 / 1.7, kTolerance);
}

}  // namespace
}  // namespace rillet
