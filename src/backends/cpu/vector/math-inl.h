// Vector functions that hold for every float and double, infinities and NaN included.
// Polynomials are fits, highest power first, to about an ulp over the stated range.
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
#include <type_traits>

#include "backends/cpu/vector/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

template <class T>
struct Fits;

template <>
struct Fits<float> {
  /// exp(r), for |r| <= ln(2) / 2.
  static constexpr std::array kExp = {0.00829031536, 0.0418979355, 0.166676362,
                                      0.499991495,   0.999999707,  1.0};
  /// (exp(r) - 1 - r) / r², over the same range.
  static constexpr std::array kExpm1 = {0.00139262508, 0.00836323288, 0.0416665542, 0.166665767,
                                        0.5};
  /// Past this, exp is zero or infinite.
  static constexpr double kExpLimit = 105;
  /// Up to this, exp is a normal number.
  static constexpr double kPlainExpLimit = 86;
  /// 2 atanh(s) / s in s², for |s| <= 0.172.
  static constexpr std::array kLog = {2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0};
  /// erf(x) / x in x², for |x| <= 1.
  static constexpr std::array kErf = {7.87587506e-5, -0.000801686429, 0.00518908742, -0.026854212,
                                      0.112835947,   -0.376126267,    1.12837917};
  /// erfc(x) exp(x²) (x + c) in (x - c) / (x + c), for x from 0 to the limit, where erfc is zero.
  static constexpr double kErfcCentre = 2;
  static constexpr double kErfcLimit = 9.38;
  static constexpr std::array kErfc = {-0.000467033782, -0.000764925799, 0.00297903018,
                                       0.00644522242,   -0.0214815721,   -0.0364369838,
                                       0.279469184,     -0.687160865,    1.02158275};
  /// 2^r, for |r| <= 1/2.
  static constexpr std::array kExp2 = {0.00132692861, 0.00967130065, 0.055507116,
                                       0.240222469,   0.693147004,   1.0};
  /// log2(erfc(x)) / x, for x from 0 to the limit, where 1 - erfc rounds to 1.
  static constexpr double kShortErfcLimit = 4;
  static constexpr std::array kShortErfc = {1.39431648e-07,  -3.54049689e-06, 4.00381759e-05,
                                            -0.000263755675, 0.00108869607,   -0.00257835584,
                                            0.000304571178,  0.0276404582,    -0.148294821,
                                            -0.918442726,    -1.6279074};
  /// Up to this, erfc needs nothing better.
  static constexpr double kPlainErfcLimit = 2.25;
  /// The same for erfc(x / sqrt(2)).
  static constexpr double kShortGeluLimit = kShortErfcLimit * std::numbers::sqrt2;
  static constexpr std::array kShortGelu = {
      -2.22538592e-08, 6.85009582e-07, -9.05069282e-06, 6.50103102e-05, -0.00023944932,
      -8.45436225e-05, 0.00705060922,  -0.0525105447,   -0.459199011,   -1.15110648};
  /// tanh(x) / x as a quotient in x², up to the first x for which it rounds to 1.
  static constexpr double kTanhLimit = 8.00422382;
  static constexpr std::array kTanhAbove = {1.34197714e-08, 2.06612264e-05, 0.00349899389,
                                            0.133839784, 1.0};
  static constexpr std::array kTanhBelow = {7.80470879e-07, 0.00032910348, 0.0258901981,
                                            0.467172999, 1.0};
};

template <>
struct Fits<double> {
  static constexpr std::array kExpm1 = {2.0914755325893202e-9,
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
  static constexpr double kPlainExpLimit = 707;
  static constexpr std::array kLog = {2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11,
                                      2.0 / 9,  2.0 / 7,  2.0 / 5,  2.0 / 3,  2.0};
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

/// Functions of a `Pack`. A "plain" one is quicker, holds for a limited range, and there gives the
/// same bits as the full one.
template <class P>
class Math {
 public:
  /// For sizes below `kPlainExpLimit`.
  static HWY_INLINE P plain_exp(const P& x) {
    const auto [n, r] = split(x);
    return scaled(small_exp(r), n);
  }

  static HWY_INLINE P exp(const P& x) {
    const auto [n, r] = split(x.at_least(-Fit::kExpLimit).at_most(Fit::kExpLimit));
    // 2^n in two factors, since it may be out of range when the result is not.
    const P half = n.minus_bits(kShifter).template shifted_right<1>();
    return small_exp(r) * scaled(1.0, half) * scaled(1.0, n.minus_bits(half));
  }

  static HWY_INLINE P expm1(const P& x) {
    // Half of the result, since 2^n itself may be out of range.
    const auto [n, r] = split(x.at_least(-kSaturation).at_most(kOverflow));
    const P half = scaled(0.5, n);
    return small_expm1(r).times_plus(half, half - 0.5) * 2.0 | x.sign_bit();
  }

  static HWY_INLINE P tanh(const P& x) {
    if constexpr (kIsFloat && HWY_NATIVE_FMA) {
      const P y = x.at_least(-Fit::kTanhLimit).at_most(Fit::kTanhLimit);
      const P square = y * y;
      return polynomial<Fit::kTanhAbove>(square) * y / polynomial<Fit::kTanhBelow>(square);
    } else {
      const auto [n, r] = split((x + x).abs().at_most(kSaturation));
      const P scale = scaled(1.0, n);
      const P grown = small_expm1(r).times_plus(scale, scale - 1.0);
      return grown / (grown + 2.0) | x.sign_bit();
    }
  }

  static HWY_INLINE P logistic(const P& x) {
    if constexpr (kIsFloat && HWY_NATIVE_FMA) {
      // Down to here 2^n needs only one factor, and here that factor is zero.
      constexpr double kUnderflow = -88;
      const P y = x.at_least(kUnderflow).at_most(kSaturation);
      constexpr double kBiased = kShifter + Limits::max_exponent - 1;
      const P n = y.times_plus(std::numbers::log2e, kBiased);
      const P r = (n - kBiased).times_plus(-std::numbers::ln2, y);
      // This form rounds less than 1 / (1 + exp(-x)).
      const P grown = small_exp(r) * n.template shifted_left<kFractionBits>();
      return grown / (grown + 1.0);
    } else {
      return P(1.0) / (exp(-x) + 1.0);
    }
  }

  static HWY_INLINE P log(const P& x) { return with_log_limits(finite_log(x), x); }

  static HWY_INLINE P log1p(const P& x) {
    const P sum = x + 1.0;
    const P lost = x - (sum - 1.0);
    return with_log_limits((finite_log(sum) + lost / sum) | x.sign_bit(), sum);
  }

  static HWY_INLINE P atanh(const P& x) {
    const P size = x.abs();
    return log1p((size + size) / (P(1.0) - size)) * 0.5 | x.sign_bit();
  }

  static HWY_INLINE P atan(const P& x) { return P::template map<arctangent>(x); }

  static HWY_INLINE P atan2(const P& y, const P& x) {
    const P run = x.abs();
    // Two zeros lie on an axis, and two infinities on a diagonal.
    const P angle = atan(y.abs().equals(run).selects((P(0.0) < run) & 1.0, y.abs() / run));
    return x.sign_selects(P(std::numbers::pi) - angle, angle) | y.sign_bit();
  }

  static HWY_INLINE P erf(const P& x) {
    const P size = x.abs();
    const P near = size * polynomial<Fit::kErf>(x * x);
    if constexpr (kIsFloat) {
      const P far = P(1.0) - short_erfc(size);
      return (P(1.0) <= size).selects(far, near) | x.sign_bit();
    } else {
      return (P(1.0) <= size).selects(P(1.0) - long_erfc(size), near) | x.sign_bit();
    }
  }

  /// For floats below `kPlainErfcLimit`.
  static HWY_INLINE P plain_erfc(const P& x) { return reflected(short_erfc(x.abs()), x); }

  static HWY_INLINE P erfc(const P& x) {
    const P size = x.abs();
    if constexpr (kIsFloat) {
      const P is_short = x < Fit::kPlainErfcLimit;
      return reflected(is_short.selects(short_erfc(size), long_erfc(size)), x);
    } else {
      return reflected(long_erfc(size), x);
    }
  }

  /// For floats above minus `kShortGeluLimit`.
  static HWY_INLINE P plain_gelu(const P& x) {
    const P size = x.abs().at_most(Fit::kShortGeluLimit);
    return x.at_least(0.0).minus_product(size, normal_tail(size));
  }

  /// x erfc(-x / sqrt(2)) / 2, for floats.
  static HWY_INLINE P gelu(const P& x) {
    const P tail = long_erfc(x.abs() * (1 / std::numbers::sqrt2)) * (x * 0.5);
    return (-x < Fit::kShortGeluLimit).selects(plain_gelu(x), tail);
  }

  /// x (1 + erf(x / sqrt(2))) / 2, for floats. Like that sum, it is zero where erf rounds to -1.
  static HWY_INLINE P gelu_by_erf(const P& x) {
    const P half_erf = P(0.5) - normal_tail(x.abs().at_most(Fit::kShortGeluLimit));
    return x * ((half_erf ^ x.sign_bit()) + 0.5);
  }

 private:
  using T = typename P::Element;
  using Fit = Fits<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static constexpr int kFractionBits = Limits::digits - 1;
  /// Adding this rounds to an integer, and leaves it in the low bits.
  static constexpr double kShifter = 1.5 * (int64_t{1} << kFractionBits);
  /// From here on, exp(x) + 1 rounds to exp(x). A little past the other, exp(x) is infinite.
  static constexpr double kSaturation = 40;
  static constexpr double kOverflow = (Limits::max_exponent + 0.25) * std::numbers::ln2;

  static HWY_INLINE typename P::V arctangent(typename P::V x) { return hn::Atan(Tag<T>(), x); }

  /// x is n ln(2) + r. The integer n is in the low bits.
  struct Split {
    P n;
    P r;
  };

  static HWY_INLINE Split split(const P& x) {
    const P shifted = x.times_plus(std::numbers::log2e, kShifter);
    const P n = shifted - kShifter;
    // The nearest float happens to be within 2e-9 of ln(2).
    if constexpr (kIsFloat && HWY_NATIVE_FMA) return {shifted, n.times_plus(-std::numbers::ln2, x)};
    // ln(2) in two parts, the first so short that its multiples are exact.
    const P r = n.times_plus(-0.693145751953125, x);
    return {shifted, n.times_plus(-1.42860682030941723212e-6, r)};
  }

  /// x 2^n, if that is a normal number, for the integer n in the low bits.
  static HWY_INLINE P scaled(const P& x, const P& n) {
    return x.plus_bits(n.template shifted_left<kFractionBits>());
  }

  template <const auto& kCoefficients, size_t kCount = kCoefficients.size()>
  static HWY_INLINE P polynomial(const P& x) {
    constexpr double kLast = kCoefficients[kCount - 1];
    if constexpr (kCount == 1) {
      return kLast;
    } else {
      return polynomial<kCoefficients, kCount - 1>(x).times_plus(x, kLast);
    }
  }

  static HWY_INLINE P small_expm1(const P& r) {
    return polynomial<Fit::kExpm1>(r).times_plus(r, 1.0) * r;
  }

  static HWY_INLINE P small_exp(const P& r) {
    if constexpr (kIsFloat) {
      return polynomial<Fit::kExp>(r);
    } else {
      return polynomial<Fit::kExpm1>(r).times_plus(r, 1.0).times_plus(r, 1.0);
    }
  }

  /// x is 2^n m, with m near 1, and log(m) is 2 atanh((m - 1) / (m + 1)).
  static HWY_INLINE P finite_log(const P& x) {
    const P n = x.minus_bits(std::numbers::sqrt2 / 2).template shifted_right<kFractionBits>();
    const P m = x.minus_bits(n.template shifted_left<kFractionBits>());
    const P s = (m - 1.0) / (m + 1.0);
    const P whole = (n.plus_bits(kShifter) - kShifter) * std::numbers::ln2;
    return polynomial<Fit::kLog>(s * s).times_plus(s, whole);
  }

  static HWY_INLINE P with_log_limits(const P& logarithm, const P& x) {
    const P edge = x.equals(0.0).selects(-Limits::infinity(), (x < 0.0) | x);
    return ((P(0.0) < x) & (x < Limits::infinity())).selects(logarithm, edge);
  }

  /// erfc(x), given erfc(|x|).
  static HWY_INLINE P reflected(const P& tail, const P& x) {
    return x.sign_selects(P(2.0) - tail, tail);
  }

  /// 2^(a b + kShift), if that is a normal number.
  template <int kShift>
  static HWY_INLINE P power_of_two(const P& a, const P& b) {
    constexpr double kBiased = kShifter + Limits::max_exponent - 1 + kShift;
    const P n = a.times_plus(b, kBiased);
    const P r = a.times_plus(b, P(kBiased) - n);
    return polynomial<Fit::kExp2>(r) * n.template shifted_left<kFractionBits>();
  }

  /// This needs no division. Its error grows as that of rounding `size` would: from 2 epsilons
  /// below 1, to 17 at the limit.
  static HWY_INLINE P short_erfc(const P& size) {
    const P x = size.at_most(Fit::kShortErfcLimit);
    return power_of_two<0>(x, polynomial<Fit::kShortErfc>(x));
  }

  /// erfc(size / sqrt(2)) / 2 in the same way, up to `kShortGeluLimit`.
  static HWY_INLINE P normal_tail(const P& size) {
    return power_of_two<-1>(size, polynomial<Fit::kShortGelu>(size));
  }

  /// x² less its rounded value.
  static HWY_INLINE P lost_in_square(const P& x, const P& square) {
    if constexpr (HWY_NATIVE_FMA) return x.times_plus(x, -square);
    // Veltkamp's split: the square of the upper half of the digits is exact.
    const P spread = x * (1.0 + (1 << (Limits::digits + 1) / 2));
    const P upper = spread - (spread - x);
    return (upper * upper - square) + (x - upper) * (x + upper);
  }

  static HWY_INLINE P long_erfc(const P& size) {
    const P x = size.at_most(Fit::kErfcLimit);
    const P inverse = P(1.0) / (x + Fit::kErfcCentre);
    const P fitted = polynomial<Fit::kErfc>((x - Fit::kErfcCentre) * inverse) * inverse;
    // exp would magnify the rounding error of x² by x², so that error is taken out again.
    const P square = x * x;
    const auto [n, r] = split(-square);
    return small_exp(r - lost_in_square(x, square)) * fitted * scaled(1.0, n);
  }
};

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
