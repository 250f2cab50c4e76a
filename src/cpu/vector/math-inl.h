// Vector functions that hold for every float and double, infinities and NaN included.
// Polynomials are Chebyshev fits, highest power first, to about an ulp over the stated range.
#if defined(RILLET_CPU_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RILLET_CPU_VECTOR_MATH_INL_H_
#undef RILLET_CPU_VECTOR_MATH_INL_H_
#else
#define RILLET_CPU_VECTOR_MATH_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>

#include <array>
#include <limits>
#include <numbers>

#include "cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

template <class T>
struct Fits;

template <>
struct Fits<float> {
  /// (exp(r) - 1 - r) / r², for |r| <= ln(2) / 2.
  static constexpr std::array kExp = {0.00139262508, 0.00836323288, 0.0416665542, 0.166665767, 0.5};
  /// Past this, exp is zero or infinite.
  static constexpr double kExpLimit = 105;
  /// Up to this, exp needs only one power of two, and its inverse is already denormal.
  static constexpr double kPlainExpLimit = 88;
  /// erf(x) / x in x², for |x| <= 1.
  static constexpr std::array kErf = {7.87587506e-5, -0.000801686429, 0.00518908742, -0.026854212,
                                      0.112835947,   -0.376126267,    1.12837917};
  /// erfc(x) exp(x²) (x + c) in (x - c) / (x + c), for x from 0 to the limit, where erfc is zero.
  static constexpr double kErfcCentre = 2;
  static constexpr double kErfcLimit = 9.38;
  static constexpr std::array kErfc = {-0.000467033782, -0.000764925799, 0.00297903018,
                                       0.00644522242,   -0.0214815721,   -0.0364369838,
                                       0.279469184,     -0.687160865,    1.02158275};
};

template <>
struct Fits<double> {
  static constexpr std::array kExp = {2.0914755325893202e-9,
                                      2.5105312729622102e-8,
                                      2.755727347871858e-7,
                                      2.7557255170000887e-6,
                                      2.4801587325677462e-5,
                                      0.00019841269875002279,
                                      0.0013888888888883711,
                                      0.0083333333333260831,
                                      0.04166666666666667,
                                      0.16666666666666671,
                                      0.5};
  static constexpr double kExpLimit = 750;
  static constexpr double kPlainExpLimit = 709;
  static constexpr std::array kErf = {
      -7.7958988270021422e-10, 1.3720064546777686e-8, -1.6208483801871706e-7,
      1.6447424703317362e-6,   -1.492473690741966e-5, 0.00012055294904839708,
      -0.00085483259753896921, 0.0052239776071164227, -0.02686617064323777,
      0.11283791670945006,     -0.3761263890318354,   1.1283791670955126};
  static constexpr double kErfcCentre = 4;
  static constexpr double kErfcLimit = 26.625;
  static constexpr std::array kErfc = {
      -6.4429064587753123e-9, 7.9348803053025353e-9,   1.05109435968989e-7,
      -9.4172122149540953e-8, -8.2753906507854947e-7,  1.4454687493220059e-6,
      4.6842764451206358e-6,  -1.8874337919332211e-5,  -3.6319339153264603e-6,
      0.00017681792695719199, -0.00045505329277038301, -0.0002809600500492737,
      0.0061120557204757549,  -0.026370053177390019,   0.076381514905681401,
      -0.17401093725218387,   0.33085158787811482,     -0.54085383131281339,
      0.77320870226523536,    -0.97654872908088627,    1.0959956610004911};
};

template <class T>
class Math {
 public:
  using D = Tag<T>;
  using V = hn::Vec<D>;

  static HWY_INLINE V splat(double value) { return hn::Set(D(), static_cast<T>(value)); }

  static HWY_INLINE V exp(V x) {
    const auto [exponent, rest] = split_exp(clamp(x, Fits<T>::kExpLimit), 2 * kBias);
    // 2^n in two factors, since it may be out of range when the result is not.
    const auto half = hn::ShiftRight<1>(exponent);
    const V scale = power_of_two(half);
    return hn::Mul(hn::MulAdd(rest, scale, scale), power_of_two(hn::Sub(exponent, half)));
  }

  static HWY_INLINE V expm1(V x) {
    return hn::IfThenElse(hn::Gt(x, splat(kSaturation)), exp(x),
                          bounded_expm1(clamp(x, kSaturation)));
  }

  static HWY_INLINE V tanh(V x) {
    const V grown = bounded_expm1(at_most(hn::Abs(hn::Add(x, x)), splat(kSaturation)));
    return hn::CopySignToAbs(hn::Div(grown, hn::Add(grown, splat(2))), x);
  }

  static HWY_INLINE V logistic(V x) {
    const V falling = clamp(hn::Neg(x), Fits<T>::kPlainExpLimit);
    return hn::Div(splat(1), hn::Add(splat(1), bounded_exp(falling)));
  }

  static HWY_INLINE V log(V x) { return with_log_limits(hn::Log(D(), x), x); }
  static HWY_INLINE V log1p(V x) {
    return with_log_limits(hn::Log1p(D(), x), hn::Add(x, splat(1)));
  }

  static HWY_INLINE V erf(V x) {
    const V size = hn::Abs(x);
    const V near = hn::Mul(size, polynomial(hn::Mul(x, x), Fits<T>::kErf));
    const V far = hn::Sub(splat(1), positive_erfc(size));
    return hn::CopySign(hn::IfThenElse(hn::Lt(size, splat(1)), near, far), x);
  }

  static HWY_INLINE V erfc(V x) {
    const V tail = positive_erfc(hn::Abs(x));
    return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Sub(splat(2), tail), tail);
  }

 private:
  using Integers = hn::RebindToUnsigned<D>;
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  /// From here on, exp(x) + 1 rounds to exp(x).
  static constexpr double kSaturation = 40;

  /// exp(x) is 2^n (1 + rest). The low bits of `exponent` hold n plus a bias.
  struct SplitExp {
    hn::Vec<Integers> exponent;
    V rest;
  };

  static HWY_INLINE V clamp(V x, double limit) {
    return at_most(at_least(x, splat(-limit)), splat(limit));
  }

  template <size_t N>
  static HWY_INLINE V polynomial(V x, const std::array<double, N>& coefficients) {
    // Every other power goes to a second chain, which halves the latency.
    const V square = hn::Mul(x, x);
    V first = splat(coefficients[0]);
    V second = splat(coefficients[1]);
#pragma GCC unroll 32
    for (size_t i = 2; i < N; ++i) {
      V& sum = i % 2 == 0 ? first : second;
      sum = hn::MulAdd(sum, square, splat(coefficients[i]));
    }
    return N % 2 == 0 ? hn::MulAdd(first, x, second) : hn::MulAdd(second, x, first);
  }

  static HWY_INLINE V power_of_two(hn::Vec<Integers> exponent) {
    return hn::BitCast(D(), hn::ShiftLeft<kFractionBits>(exponent));
  }

  static HWY_INLINE SplitExp split_exp(V x, int bias) {
    // Adding this rounds to an integer, and leaves it in the low bits.
    const V shifter = splat(1.5 * (int64_t{1} << kFractionBits) + bias);
    const V shifted = hn::MulAdd(x, splat(std::numbers::log2e), shifter);
    const V n = hn::Sub(shifted, shifter);
    // ln(2) in two parts, the first so short that its multiples are exact.
    V r = hn::NegMulAdd(n, splat(0.693145751953125), x);
    r = hn::NegMulAdd(n, splat(1.42860682030941723212e-6), r);
    return {hn::BitCast(Integers(), shifted),
            hn::MulAdd(hn::Mul(r, r), polynomial(r, Fits<T>::kExp), r)};
  }

  static HWY_INLINE V bounded_exp(V x) {
    const auto [exponent, rest] = split_exp(x, kBias);
    const V scale = power_of_two(exponent);
    return hn::MulAdd(rest, scale, scale);
  }

  static HWY_INLINE V bounded_expm1(V x) {
    const auto [exponent, rest] = split_exp(x, kBias);
    const V scale = power_of_two(exponent);
    return hn::MulAdd(rest, scale, hn::Sub(scale, splat(1)));
  }

  /// Highway's logarithm only takes positive finite numbers.
  static HWY_INLINE V with_log_limits(V logarithm, V x) {
    const V infinity = splat(std::numeric_limits<double>::infinity());
    const V edge = hn::IfThenElse(hn::Eq(x, splat(0)), hn::Neg(infinity),
                                  splat(std::numeric_limits<double>::quiet_NaN()));
    const V finite = hn::IfThenElse(hn::Gt(x, splat(0)), logarithm, edge);
    return hn::IfThenElse(hn::Eq(x, infinity), infinity, finite);
  }

  static HWY_INLINE V positive_erfc(V size) {
    const V x = at_most(size, splat(Fits<T>::kErfcLimit));
    const V centre = splat(Fits<T>::kErfcCentre);
    const V inverse = hn::Div(splat(1), hn::Add(x, centre));
    const V fitted = polynomial(hn::Mul(hn::Sub(x, centre), inverse), Fits<T>::kErfc);
    // exp would magnify the rounding error of x² by x², so that error is taken out again.
    const V square = hn::Mul(x, x);
    const V corrected = hn::NegMulAdd(hn::MulSub(x, x, square), inverse, inverse);
    return hn::Mul(hn::Mul(fitted, corrected), bounded_exp(hn::Neg(square)));
  }
};

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
