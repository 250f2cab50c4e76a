// The compiler vectorises most of these, once for each instruction set.
#include "backends/cpu/vector/elementwise_plain.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <functional>
#include <type_traits>
#include <utility>

#include "backends/cpu/vector/targets.h"
#include "core/vector_loop.h"
#include "evaluator/scalars.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/elementwise_plain.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

using ir::ScalarOp;

/// A bool in memory, as a type that vectorises.
using Flag = uint8_t;

/// Calls `Function` on one or two operands. Only a cheap one is worth vectorising.
template <class In, class Out, class Function, bool kCheap = true>
void map(const TileOperands& operands, std::byte* result, int64_t count) {
  const auto* a = reinterpret_cast<const In*>(operands[0]);
  const auto* b = reinterpret_cast<const In*>(operands[1]);
  auto* out = reinterpret_cast<Out*>(result);
  const auto compute = [=](int64_t i) HWY_ATTR {
    if constexpr (std::is_invocable_v<Function, In>) {
      out[i] = static_cast<Out>(Function()(a[i]));
    } else {
      out[i] = static_cast<Out>(Function()(a[i], b[i]));
    }
  };
  if constexpr (kCheap) return vector_loop(count, compute);
  for (int64_t i = 0; i < count; ++i) compute(i);
}

template <class T, class Function>
TileFunction cheap(Function /*function*/) {
  return map<T, T, Function>;
}
template <class T, class Function>
TileFunction costly(Function /*function*/) {
  return map<T, T, Function, false>;
}

template <class Bits>
void select(const TileOperands& operands, std::byte* result, int64_t count) {
  const auto* condition = reinterpret_cast<const Flag*>(operands[0]);
  const auto* yes = reinterpret_cast<const Bits*>(operands[1]);
  const auto* no = reinterpret_cast<const Bits*>(operands[2]);
  auto* out = reinterpret_cast<Bits*>(result);
  vector_loop(count, [=](int64_t i) HWY_ATTR {
    const auto mask = static_cast<Bits>(Bits{0} - Bits{condition[i] != 0});
    out[i] = (yes[i] & mask) | (no[i] & ~mask);
  });
}

TileFunction find_select(DType dtype) {
  switch (holds_objects(dtype) ? 0 : size_of(dtype)) {
      // clang-format off
    case 1: return select<uint8_t>;
    case 2: return select<uint16_t>;
    case 4: return select<uint32_t>;
    case 8: return select<uint64_t>;
    default: return nullptr;
      // clang-format on
  }
}

template <class T>
TileFunction find_for_floats(ScalarOp op) {
  switch (op) {
      // clang-format off
    case ScalarOp::tan: return costly<T>([](T x) { return std::tan(x); });
    case ScalarOp::sinh: return costly<T>([](T x) { return std::sinh(x); });
    case ScalarOp::cosh: return costly<T>([](T x) { return std::cosh(x); });
    case ScalarOp::asinh: return costly<T>([](T x) { return std::asinh(x); });
    case ScalarOp::acosh: return costly<T>([](T x) { return std::acosh(x); });
    case ScalarOp::remainder: return costly<T>([](T a, T b) { return std::fmod(a, b); });
    case ScalarOp::power: return costly<T>([](T a, T b) { return std::pow(a, b); });
    default: return nullptr;
      // clang-format on
  }
}

template <class T>
TileFunction find_bitwise(ScalarOp op) {
  if (op == ScalarOp::bit_and) return cheap<T>(std::bit_and<T>());
  if (op == ScalarOp::bit_or) return cheap<T>(std::bit_or<T>());
  return op == ScalarOp::bit_xor ? cheap<T>(std::bit_xor<T>()) : nullptr;
}

template <class T>
T shift_count(T count) {
  return std::clamp<T>(count, 0, 8 * sizeof(T) - 1);
}

/// `Function` on a type whose arithmetic wraps around, even after promotion.
template <class T, class Function>
struct Wrapping {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

  Bits operator()(T a, T b) const { return Function()(static_cast<Bits>(a), static_cast<Bits>(b)); }
};

template <class T>
T negated(T x) {
  return static_cast<T>(Wrapping<T, std::minus<>>()(0, x));
}

template <class T>
T quotient(T a, T b) {
  if (b == 0) return 0;
  return std::cmp_equal(b, -1) ? negated(a) : static_cast<T>(a / b);
}

template <class T>
T remainder(T a, T b) {
  return b == 0 || std::cmp_equal(b, -1) ? T{0} : static_cast<T>(a % b);
}

template <class Bits>
TileFunction find_for_any_sign(ScalarOp op) {
  switch (op) {
      // clang-format off
    case ScalarOp::negate: return cheap<Bits>([](Bits x) { return negated(x); });
    case ScalarOp::bit_not: return cheap<Bits>(std::bit_not<Bits>());
    case ScalarOp::add: return cheap<Bits>(Wrapping<Bits, std::plus<>>());
    case ScalarOp::subtract: return cheap<Bits>(Wrapping<Bits, std::minus<>>());
    case ScalarOp::multiply: return cheap<Bits>(Wrapping<Bits, std::multiplies<>>());
    case ScalarOp::equal: return map<Bits, Flag, std::equal_to<Bits>>;
    case ScalarOp::not_equal: return map<Bits, Flag, std::not_equal_to<Bits>>;
    default: return find_bitwise<Bits>(op);
      // clang-format on
  }
}

template <class T>
TileFunction find_for_integers(ScalarOp op) {
  switch (op) {
      // clang-format off
    case ScalarOp::abs: return cheap<T>([](T x) { return std::cmp_less(x, 0) ? negated(x) : x; });
    case ScalarOp::sign: return cheap<T>([](T x) { return x > 0 ? 1 : x == 0 ? 0 : -1; });
    case ScalarOp::divide: return costly<T>([](T a, T b) { return quotient(a, b); });
    case ScalarOp::remainder: return costly<T>([](T a, T b) { return remainder(a, b); });
    case ScalarOp::power: return costly<T>([](T a, T b) { return reference::power_of(a, b); });
    case ScalarOp::maximum: return cheap<T>([](T a, T b) { return a < b ? b : a; });
    case ScalarOp::minimum: return cheap<T>([](T a, T b) { return b < a ? b : a; });
    case ScalarOp::shift_left: return cheap<T>([](T a, T b) { return a << shift_count(b); });
    case ScalarOp::shift_right: return cheap<T>([](T a, T b) { return a >> shift_count(b); });
    case ScalarOp::less: return map<T, Flag, std::less<T>>;
    case ScalarOp::less_equal: return map<T, Flag, std::less_equal<T>>;
    default: return find_for_any_sign<std::make_unsigned_t<T>>(op);
      // clang-format on
  }
}

/// A function that is rare on complex numbers, as the reference evaluator computes it.
template <class Z, ScalarOp kOp>
void map_analytic(const TileOperands& operands, std::byte* result, int64_t count) {
  const auto function = reference::unary_function<reference::Complex>(kOp);
  const Z* x = as<Z>(operands[0]);
  for (int64_t i = 0; i < count; ++i) as<Z>(result)[i] = static_cast<Z>(function(x[i]));
}

template <class Z, ScalarOp... kOps>
TileFunction find_analytic(ScalarOp op) {
  TileFunction function = nullptr;
  ((function = op == kOps ? map_analytic<Z, kOps> : function), ...);
  return function;
}

/// An operation that takes the two parts of complex numbers as so many real ones.
template <class T, class Function>
void map_parts(const TileOperands& operands, std::byte* result, int64_t count) {
  map<T, T, Function>(operands, result, 2 * count);
}

template <class T>
void multiply_complex(const TileOperands& operands, std::byte* result, int64_t count) {
  const T* a = as<T>(operands[0]);
  const T* b = as<T>(operands[1]);
  T* out = as<T>(result);
  vector_loop(count, [=](int64_t i) HWY_ATTR {
    const T real = a[2 * i] * b[2 * i] - a[2 * i + 1] * b[2 * i + 1];
    const T imag = a[2 * i] * b[2 * i + 1] + a[2 * i + 1] * b[2 * i];
    out[2 * i] = real;
    out[2 * i + 1] = imag;
  });
}

template <class T, int kPart>
void take_part(const TileOperands& operands, std::byte* result, int64_t count) {
  const T* parts = as<T>(operands[0]);
  T* out = as<T>(result);
  vector_loop(count, [=](int64_t i) HWY_ATTR { out[i] = parts[2 * i + kPart]; });
}

template <class T>
void join_parts(const TileOperands& operands, std::byte* result, int64_t count) {
  const T* real = as<T>(operands[0]);
  const T* imag = as<T>(operands[1]);
  T* out = as<T>(result);
  vector_loop(count, [=](int64_t i) HWY_ATTR {
    out[2 * i] = real[i];
    out[2 * i + 1] = imag[i];
  });
}

template <class T>
TileFunction find_for_complex(ScalarOp op) {
  using enum ScalarOp;
  using Z = std::complex<T>;
  using W = reference::Complex;
  switch (op) {
      // clang-format off
    case real: return take_part<T, 0>;
    case imag: return take_part<T, 1>;
    case negate: return map_parts<T, std::negate<T>>;
    case add: return map_parts<T, std::plus<T>>;
    case subtract: return map_parts<T, std::minus<T>>;
    case multiply: return multiply_complex<T>;
    case divide: return costly<Z>([](W a, W b) { return a / b; });
    case power: return costly<Z>([](W a, W b) { return reference::power_of(a, b); });
    case abs: return map<Z, T, decltype([](W x) { return std::abs(x); }), false>;
    case equal: return map<Z, Flag, std::equal_to<Z>, false>;
    case not_equal: return map<Z, Flag, std::not_equal_to<Z>, false>;
    default: break;
      // clang-format on
  }
  return find_analytic<Z, sign, sqrt, rsqrt, exp, expm1, log, log1p, sin, cos, tan, asin, acos,
                       atan, sinh, cosh, tanh, asinh, acosh, atanh, logistic>(op);
}

TileFunction find_for_flags(ScalarOp op) {
  if (op == ScalarOp::bit_not) return cheap<Flag>(std::logical_not<Flag>());
  const bool is_logical =
      op == ScalarOp::bit_and || op == ScalarOp::bit_or || op == ScalarOp::bit_xor;
  const bool compares = op >= ScalarOp::equal && op <= ScalarOp::less_equal;
  return is_logical || compares ? find_for_integers<Flag>(op) : nullptr;
}

/// A choice that the compiler vectorises, even between results of float arithmetic.
uint32_t choose(bool condition, uint32_t yes, uint32_t no) {
  const uint32_t mask = 0U - static_cast<uint32_t>(condition);
  return (yes & mask) | (no & ~mask);
}

// Half floats, as their bits. float32 has 13 more bits of fraction than float16, and an exponent
// that is biased by 112 more. Narrowing rounds to the nearest, and ties to even.
constexpr int32_t kRebias = 112 << 23;
constexpr int32_t kInfinity = 0x7f800000;

struct FromFloat16 {
  float operator()(uint16_t half) const {
    const int32_t size = half & 0x7fff;
    const uint32_t normal = (size << 13) + choose(size >= 0x7c00, 2 * kRebias, kRebias);
    const auto denormal = std::bit_cast<uint32_t>(static_cast<float>(size) * 0x1p-24F);
    return std::bit_cast<float>(choose(size < 0x400, denormal, normal) | (half & 0x8000U) << 16U);
  }
};

struct ToFloat16 {
  uint32_t operator()(uint32_t bits) const {
    const auto size = static_cast<int32_t>(bits & 0x7fffffffU);
    const auto normal = static_cast<uint32_t>(size - kRebias + 0xfff + (size >> 13 & 1)) >> 13U;
    // The last place of a float just above 1/2 is that of a denormal float16.
    const uint32_t denormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7ffU;
    const uint32_t finite = choose(size < std::bit_cast<int32_t>(0x1p-14F), denormal, normal);
    const uint32_t huge = choose(size > kInfinity, 0x7e00, 0x7c00);
    return choose(size < std::bit_cast<int32_t>(0x1p16F), finite, huge) | (bits >> 16U & 0x8000U);
  }
};

struct FromBFloat16 {
  uint32_t operator()(uint16_t half) const { return uint32_t{half} << 16U; }
};

struct ToBFloat16 {
  uint32_t operator()(uint32_t bits) const {
    const bool is_nan = static_cast<int32_t>(bits & 0x7fffffffU) > kInfinity;
    const uint32_t nan = (bits & 0x80000000U) | 0x7fc00000U;
    return choose(is_nan, nan, bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
  }
};

template <class From>
TileFunction find_conversion(DType to) {
  // The low bits of a narrow integer are the same whatever its sign.
  using Narrowing = decltype([](From x) { return static_cast<int32_t>(x); });
  switch (to) {
      // clang-format off
    case DType::boolean: return map<From, Flag, decltype([](From x) { return x != 0; })>;
    case DType::int8:
    case DType::uint8: return map<From, uint8_t, Narrowing>;
    case DType::int16:
    case DType::uint16: return map<From, uint16_t, Narrowing>;
    case DType::int32: return map<From, int32_t, std::identity>;
    case DType::uint32: return map<From, uint32_t, decltype([](From x) { return static_cast<int64_t>(x); })>;
    case DType::int64: return map<From, int64_t, std::identity>;
    case DType::uint64: return std::is_integral_v<From> ? map<From, int64_t, std::identity> : nullptr;
    case DType::float32: return map<From, float, std::identity>;
    case DType::float64: return map<From, double, std::identity>;
    default: return nullptr;
      // clang-format on
  }
}

TileFunction find_conversion(DType from, DType to) {
  if (from == DType::float32 && to == DType::float16) return map<uint32_t, uint16_t, ToFloat16>;
  if (from == DType::float32 && to == DType::bfloat16) return map<uint32_t, uint16_t, ToBFloat16>;
  if (from == DType::float16 && to == DType::float32) return map<uint16_t, float, FromFloat16>;
  if (from == DType::bfloat16 && to == DType::float32) return map<uint16_t, uint32_t, FromBFloat16>;
  switch (from) {
      // clang-format off
    case DType::boolean:
    case DType::uint8: return find_conversion<uint8_t>(to);
    case DType::int8: return find_conversion<int8_t>(to);
    case DType::int16: return find_conversion<int16_t>(to);
    case DType::uint16: return find_conversion<uint16_t>(to);
    case DType::int32: return find_conversion<int32_t>(to);
    case DType::uint32: return find_conversion<uint32_t>(to);
    case DType::int64: return find_conversion<int64_t>(to);
    case DType::uint64: return find_conversion<uint64_t>(to);
    case DType::float32: return find_conversion<float>(to);
    case DType::float64: return find_conversion<double>(to);
    default: return nullptr;
      // clang-format on
  }
}

}  // namespace

TileFunction find_tile(ScalarOp op, DType operand, DType result) {
  if (op == ScalarOp::convert) return find_conversion(operand, result);
  if (op == ScalarOp::select) return find_select(operand);
  if (op == ScalarOp::complex)
    return operand == DType::float32 ? join_parts<float> : join_parts<double>;
  switch (operand) {
      // clang-format off
    case DType::boolean: return find_for_flags(op);
    case DType::int8: return find_for_integers<int8_t>(op);
    case DType::uint8: return find_for_integers<uint8_t>(op);
    case DType::int16: return find_for_integers<int16_t>(op);
    case DType::uint16: return find_for_integers<uint16_t>(op);
    case DType::int32: return find_for_integers<int32_t>(op);
    case DType::uint32: return find_for_integers<uint32_t>(op);
    case DType::int64: return find_for_integers<int64_t>(op);
    case DType::uint64: return find_for_integers<uint64_t>(op);
    case DType::float32: return find_for_floats<float>(op);
    case DType::float64: return find_for_floats<double>(op);
    case DType::complex64: return find_for_complex<float>(op);
    case DType::complex128: return find_for_complex<double>(op);
    default: return nullptr;
      // clang-format on
  }
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

TileFunction find_tile_function(ir::ScalarOp op, DType operand, DType result) {
  return RILLET_DISPATCH(find_tile)(op, operand, result);
}

}  // namespace rillet::cpu
#endif
