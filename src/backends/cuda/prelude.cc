#include "backends/cuda/prelude.h"

namespace rillet::cuda {

const std::string_view kPrelude = R"cuda(
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };
template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };
using complex64 = Complex<float>;
using complex128 = Complex<double>;

template <class A, class B> constexpr bool kSame = false;
template <class A> constexpr bool kSame<A, A> = true;
template <class T> constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;
template <class T> constexpr bool kIsComplex = kSame<T, complex64> || kSame<T, complex128>;
template <class T> constexpr bool kIsHalf = kSame<T, float16> || kSame<T, bfloat16>;

// The type in which arithmetic on T wraps around instead of overflowing.
template <class T> struct Wrapping { using Type = uint32; };
template <> struct Wrapping<int64> { using Type = uint64; };
template <> struct Wrapping<uint64> { using Type = uint64; };
template <> struct Wrapping<float> { using Type = float; };
template <> struct Wrapping<double> { using Type = double; };
template <class T> typename Wrapping<T>::Type wrapping(T x) { return x; }

template <class T> T least(T a, T b) { return a < b ? a : b; }
template <class T> bool is_nan(T x) { return x != x; }
inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

inline float widened(bfloat16 x) { return __uint_as_float(uint32(x.bits) << 16); }

inline float widened(float16 x) {
  const uint32 sign = (x.bits & 0x8000u) << 16, rest = x.bits & 0x7fffu;
  if (rest < 0x400) return __uint_as_float(sign | __float_as_uint(rest * 0x1p-24f));
  return __uint_as_float(sign | ((rest << 13) + (rest < 0x7c00 ? 0x38000000u : 0x70000000u)));
}

inline bfloat16 to_bfloat16(float x) {
  const uint32 bits = __float_as_uint(x);
  return {uint16(is_nan(x) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

inline float16 to_float16(float x) {
  const uint32 sign = __float_as_uint(x) >> 16 & 0x8000, rest = __float_as_uint(x) & 0x7fffffff;
  if (rest >= 0x477ff000) return {uint16(sign | (is_nan(x) ? 0x7e00 : 0x7c00))};
  if (rest < 0x38800000) return {uint16(sign | uint32(rintf(fabsf(x) * 0x1p24f)))};
  return {uint16(sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13)};
}

// Out of range, it gives what the CPU gives.
template <class To, class From> To truncated(From x) {
  if (kSame<To, uint64> && x >= From(0x1p63) && x < From(0x1p64)) return To(x);
  const From limit = kSame<To, int32> ? 0x1p31 : 0x1p63;
  return To(int64(x > -limit && x < limit ? x : -limit));
}

namespace op {

template <class To, class From> To convert(From x) {
  if constexpr (kSame<To, From>) return x;
  else if constexpr (kIsHalf<From>) return convert<To>(widened(x));
  else if constexpr (kIsComplex<From> && kSame<To, bool>) return x.re != 0 || x.im != 0;
  else if constexpr (kIsComplex<From> && kIsComplex<To>)
    return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
  else if constexpr (kIsComplex<From>) return convert<To>(x.re);
  else if constexpr (kIsComplex<To>) return {decltype(To::re)(x), 0};
  else if constexpr (kSame<To, float16>) return to_float16(float(x));
  else if constexpr (kSame<To, bfloat16>) return to_bfloat16(float(x));
  else if constexpr (kSame<To, bool>) return x != From(0);
  else if constexpr (kIsFloat<From> && !kIsFloat<To>) return truncated<To>(x);
  else return To(x);
}

#define UNARY(name, in_c) \
  inline float name(float x) { return ::in_c##f(x); } \
  inline double name(double x) { return ::in_c(x); }
UNARY(abs, fabs) UNARY(floor, floor) UNARY(ceil, ceil) UNARY(round, rint) UNARY(sqrt, sqrt)
UNARY(exp, exp) UNARY(expm1, expm1) UNARY(log, log) UNARY(log1p, log1p) UNARY(erf, erf)
UNARY(erfc, erfc) UNARY(sin, sin) UNARY(cos, cos) UNARY(tan, tan) UNARY(asin, asin)
UNARY(acos, acos) UNARY(atan, atan) UNARY(sinh, sinh) UNARY(cosh, cosh) UNARY(tanh, tanh)
UNARY(asinh, asinh) UNARY(acosh, acosh) UNARY(atanh, atanh)
#undef UNARY

#define BINARY(name, in_c) \
  inline float name(float a, float b) { return ::in_c##f(a, b); } \
  inline double name(double a, double b) { return ::in_c(a, b); }
BINARY(remainder, fmod) BINARY(power, pow) BINARY(atan2, atan2)
#undef BINARY

template <class T> T negate(T x) { return T(-wrapping(x)); }
template <class T> T abs(T x) { return x > T(0) ? x : negate(x); }
template <class T> T sign(T x) { return x > T(0) ? T(1) : x == T(0) || is_nan(x) ? x : T(-1); }
template <class T> T floor(T x) { return x; }
template <class T> T ceil(T x) { return x; }
template <class T> T round(T x) { return x; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T logistic(T x) { return 1 / (1 + exp(-x)); }
template <class T> T bit_not(T x) { return T(~x); }
inline bool bit_not(bool x) { return !x; }

template <class T> T add(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> T subtract(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> T multiply(T a, T b) { return T(wrapping(a) * wrapping(b)); }

template <class T> T divide(T a, T b) {
  if constexpr (kIsFloat<T>) return a / b;
  else return b == T(0) ? b : T(-1) < T(1) && b == T(-1) ? negate(a) : T(a / b);
}

template <class T> T remainder(T a, T b) {
  return b == T(0) ? b : subtract(a, multiply(divide(a, b), b));
}

template <class T> T power(T base, T exponent) {
  T result = exponent > T(0) || exponent == T(0);
  for (; exponent > T(0); exponent /= 2, base = multiply(base, base)) {
    if (exponent % 2 != 0) result = multiply(result, base);
  }
  return result;
}

template <class T> T maximum(T a, T b) { return a > b || is_nan(a) ? a : b; }
template <class T> T minimum(T a, T b) { return a < b || is_nan(a) ? a : b; }
template <class T> T bit_and(T a, T b) { return T(a & b); }
template <class T> T bit_or(T a, T b) { return T(a | b); }
template <class T> T bit_xor(T a, T b) { return T(a ^ b); }
template <class T> int places(T count) { return least(maximum(count, T(0)), T(8 * sizeof(T) - 1)); }
template <class T> T shift_left(T a, T b) { return T(wrapping(a) << places(b)); }
template <class T> T shift_right(T a, T b) { return T(a >> places(b)); }
template <class T> bool equal(T a, T b) { return a == b; }
template <class T> bool not_equal(T a, T b) { return a != b; }
template <class T> bool less(T a, T b) { return a < b; }
template <class T> bool less_equal(T a, T b) { return a <= b; }
template <class T> T select(bool condition, T a, T b) { return condition ? a : b; }

}  // namespace op

// A candidate in a search. An index of -1 stands for none.
template <class T> struct Found { T value; int64 index; };

template <bool kLargest, class T> Found<T> better(Found<T> a, Found<T> b) {
  const auto beats = [](T x, T y) {
    return (kLargest ? x > y : x < y) || (is_nan(y) && !is_nan(x));
  };
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  return beats(a.value, b.value) || (!beats(b.value, a.value) && a.index < b.index) ? a : b;
}

template <bool kDescending, class T> bool sorts_before(T a, T b) {
  return kDescending ? b < a || (is_nan(a) && !is_nan(b)) : a < b || (is_nan(b) && !is_nan(a));
}

// How many of `origin + i * step`, for i in [0, count), are below `bound`.
inline int64 steps_below(int64 origin, int64 step, int64 count, int64 bound) {
  return origin >= bound ? 0 : least(count, (bound - 1 - origin) / step + 1);
}

// One value for each thread of the block.
template <class T> T* exchange() {
  __shared__ T values[kBlockThreads];
  return values;
}

// Gives each of kLanes threads, which are kStride apart, the combination of all their values. The
// order is fixed, so results repeat. The whole block must call it.
template <int kLanes, int kStride, class T, class Combine>
T combine_lanes(T value, Combine combine) {
  if constexpr (kLanes > 1) {
    T* const mine = exchange<T>() + threadIdx.x;
    const int lane = threadIdx.x / kStride % kLanes;
    *mine = value;
    __syncthreads();
    for (int half = kLanes / 2; half > 0; half /= 2) {
      if (lane < half) *mine = combine(*mine, mine[half * kStride]);
      __syncthreads();
    }
    value = mine[-lane * kStride];
    __syncthreads();
  }
  return value;
}

// Block `number` of Philox 4x32-10, counted from `counter`.
inline void philox(const uint32* key, const uint32* counter, uint64 number, uint32* block) {
  const uint64 low = (counter[0] | uint64(counter[1]) << 32) + number;
  const uint64 high = (counter[2] | uint64(counter[3]) << 32) + (low < number);
  uint32 a = low, b = low >> 32, c = high, d = high >> 32;
  for (uint32 turn = 0; turn < 10; ++turn) {
    const uint64 first = uint64(0xD2511F53u) * a, second = uint64(0xCD9E8D57u) * c;
    a = uint32(second >> 32) ^ b ^ (key[0] + turn * 0x9E3779B9u);
    c = uint32(first >> 32) ^ d ^ (key[1] + turn * 0xBB67AE85u);
    b = second;
    d = first;
  }
  block[0] = a, block[1] = b, block[2] = c, block[3] = d;
}
)cuda";

// The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions".
const std::string_view kComplexPrelude = R"cuda(
namespace wide {

using C = complex128;

inline C negative(C z) { return {-z.re, -z.im}; }
inline C times_i(C z) { return {-z.im, z.re}; }
inline C over_i(C z) { return {z.im, -z.re}; }
inline C plus(C z, double x) { return {z.re + x, z.im}; }
inline C times(C a, C b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
inline double size(C z) { return ::hypot(z.re, z.im); }

inline C divide(C a, C b) {
  if (b.re == 0 && b.im == 0) return {a.re / b.re, a.im / b.re};
  if (::fabs(b.re) < ::fabs(b.im)) a = over_i(a), b = over_i(b);
  const double ratio = b.im / b.re, scale = b.re + b.im * ratio;
  return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
}

inline C sqrt(C z) {
  if (z.re == 0 && z.im == 0) return {0, z.im};
  if (::fabs(z.im) == infinity()) return {infinity(), z.im};
  const double root = ::sqrt((::fabs(z.re) + size(z)) / 2);
  if (z.re >= 0) return {root, z.im / (2 * root)};
  return {::fabs(z.im) / (2 * root), ::copysign(root, z.im)};
}

inline C exp(C z) {
  const double length = ::exp(z.re);
  return {length * ::cos(z.im), z.im == 0 ? z.im : length * ::sin(z.im)};
}

inline C expm1(C z) {
  const double half_sine = ::sin(z.im / 2);
  return {::expm1(z.re) * ::cos(z.im) - 2 * half_sine * half_sine, ::exp(z.re) * ::sin(z.im)};
}

inline C log(C z) { return {::log(size(z)), ::atan2(z.im, z.re)}; }

inline C log1p(C z) {
  if (size(z) > 0.5) return log(plus(z, 1));
  return {::log1p(2 * z.re + z.re * z.re + z.im * z.im) / 2, ::atan2(z.im, 1 + z.re)};
}

inline C power(C base, C exponent) {
  if (size(exponent) == 0) return {1, 0};
  return size(base) == 0 && exponent.re > 0 ? C{0, 0} : exp(times(exponent, log(base)));
}

inline C sign(C z) { return size(z) == 0 ? z : C{z.re / size(z), z.im / size(z)}; }
inline C rsqrt(C z) { return divide({1, 0}, sqrt(z)); }
inline C logistic(C z) { return divide({1, 0}, plus(exp(negative(z)), 1)); }
inline C sinh(C z) { return {::sinh(z.re) * ::cos(z.im), ::cosh(z.re) * ::sin(z.im)}; }
inline C cosh(C z) { return {::cosh(z.re) * ::cos(z.im), ::sinh(z.re) * ::sin(z.im)}; }

inline C tanh(C z) {
  if (::fabs(z.re) > 300) return {::copysign(1.0, z.re), 0};
  const double t = ::tan(z.im), s = ::sinh(z.re), b = 1 + t * t, scale = 1 + b * s * s;
  return {b * ::cosh(z.re) * s / scale, t / scale};
}

inline C asin(C z) {
  const C a = sqrt(plus(negative(z), 1)), b = sqrt(plus(z, 1));
  return {::atan2(z.re, a.re * b.re - a.im * b.im), ::asinh(a.re * b.im - a.im * b.re)};
}

inline C acos(C z) {
  const C a = sqrt(plus(negative(z), 1)), b = sqrt(plus(z, 1));
  return {2 * ::atan2(a.re, b.re), ::asinh(b.re * a.im - b.im * a.re)};
}

inline C acosh(C z) {
  const C a = sqrt(plus(z, -1)), b = sqrt(plus(z, 1));
  return {::asinh(a.re * b.re + a.im * b.im), 2 * ::atan2(a.im, b.re)};
}

inline C atanh(C z) {
  const C a = log1p(z), b = log1p(negative(z));
  return {(a.re - b.re) / 2, (a.im - b.im) / 2};
}

inline C sin(C z) { return over_i(sinh(times_i(z))); }
inline C cos(C z) { return cosh(times_i(z)); }
inline C tan(C z) { return over_i(tanh(times_i(z))); }
inline C asinh(C z) { return over_i(asin(times_i(z))); }
inline C atan(C z) { return over_i(atanh(times_i(z))); }

}  // namespace wide

namespace op {

#define UNARY(name) \
  template <class T> Complex<T> name(Complex<T> z) { \
    return convert<Complex<T>>(wide::name(convert<complex128>(z))); \
  }
UNARY(sign) UNARY(sqrt) UNARY(rsqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(logistic)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
#undef UNARY

#define BINARY(name, in_wide) \
  template <class T> Complex<T> name(Complex<T> a, Complex<T> b) { \
    return convert<Complex<T>>(wide::in_wide(convert<complex128>(a), convert<complex128>(b))); \
  }
BINARY(multiply, times) BINARY(divide, divide) BINARY(power, power)
#undef BINARY

template <class T> Complex<T> complex(T re, T im) { return {re, im}; }
template <class T> T real(Complex<T> z) { return z.re; }
template <class T> T imag(Complex<T> z) { return z.im; }
template <class T> T abs(Complex<T> z) { return T(wide::size(convert<complex128>(z))); }
template <class T> Complex<T> negate(Complex<T> z) { return {-z.re, -z.im}; }
template <class T> Complex<T> add(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> Complex<T> subtract(Complex<T> a, Complex<T> b) { return add(a, negate(b)); }
template <class T> bool equal(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> bool not_equal(Complex<T> a, Complex<T> b) { return !equal(a, b); }

}  // namespace op
)cuda";

}  // namespace rillet::cuda
