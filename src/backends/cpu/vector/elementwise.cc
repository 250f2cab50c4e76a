// The stages of chains that are functions of the block alone.
#include <array>
#include <cmath>
#include <type_traits>

#include "backends/cpu/vector/chain.h"
#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/elementwise.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/math-inl.h"
#include "backends/cpu/vector/stage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

using ir::ScalarOp;

template <class T>
struct VectorFunctions {
  using D = Tag<T>;
  using V = hn::Vec<D>;

  /// Highway's fallbacks of the roundings lose the sign of a zero.
  static HWY_INLINE V signed_as(V whole, [[maybe_unused]] V x) {
    if constexpr (HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR) {
      return hn::CopySign(whole, x);
    }
    return whole;
  }

  static HWY_INLINE V floor(V x) { return signed_as(hn::Floor(x), x); }
  static HWY_INLINE V ceil(V x) { return signed_as(hn::Ceil(x), x); }

  // Highway's fallbacks of these two are only estimates.
  static HWY_INLINE V round(V x) {
    if constexpr (kLanes<T> == 1) return hn::Set(D(), std::rint(hn::GetLane(x)));
    return signed_as(hn::Round(x), x);
  }
  static HWY_INLINE V sqrt(V x) {
    if constexpr (kLanes<T> == 1) return hn::Set(D(), std::sqrt(hn::GetLane(x)));
    return hn::Sqrt(x);
  }

  /// Highway's sine and cosine lose accuracy on large angles, which go to the C library.
  template <bool kSine>
  static HWY_NOINLINE V circular(V x) {
    constexpr T kLimit = 1000;
    const auto small = hn::Le(hn::Abs(x), hn::Set(D(), kLimit));
    const V angle = hn::IfThenElseZero(small, x);
    // Highway's sine also loses the sign of a -0.
    const V fast = kSine ? hn::IfThenElse(hn::Eq(x, hn::Zero(D())), x, hn::Sin(D(), angle))
                         : hn::Cos(D(), angle);
    if (hn::AllTrue(D(), small)) return fast;
    std::array<T, kLanes<T>> lanes;
    hn::StoreU(x, D(), lanes.data());
    for (T& lane : lanes) lane = kSine ? std::sin(lane) : std::cos(lane);
    return hn::IfThenElse(small, fast, hn::LoadU(D(), lanes.data()));
  }
};

/// sqrt(1 - x²), which in this form loses no digits near 1.
template <class P>
HWY_INLINE P other_side(const P& x) {
  return P::template map<VectorFunctions<typename P::Element>::sqrt>((P(1.0) - x) * (x + 1.0));
}

template <ScalarOp kOp>
struct Unary : Action {
  template <class P>
  static HWY_INLINE P apply(const P& x, Cursor /*at*/) {
    using M = Math<P>;
    using F = VectorFunctions<typename P::Element>;
    if constexpr (kOp == ScalarOp::negate) return -x;
    if constexpr (kOp == ScalarOp::abs) return x.abs();
    if constexpr (kOp == ScalarOp::sign) return (P(0.0) < x.abs()).selects(x.sign_bit() | 1.0, x);
    if constexpr (kOp == ScalarOp::floor) return P::template map<F::floor>(x);
    if constexpr (kOp == ScalarOp::ceil) return P::template map<F::ceil>(x);
    if constexpr (kOp == ScalarOp::round) return P::template map<F::round>(x);
    if constexpr (kOp == ScalarOp::sqrt) return P::template map<F::sqrt>(x);
    if constexpr (kOp == ScalarOp::rsqrt) return P(1.0) / P::template map<F::sqrt>(x);
    if constexpr (kOp == ScalarOp::exp) return M::exp(x);
    if constexpr (kOp == ScalarOp::expm1) return M::expm1(x);
    if constexpr (kOp == ScalarOp::log) return M::log(x);
    if constexpr (kOp == ScalarOp::log1p) return M::log1p(x);
    if constexpr (kOp == ScalarOp::sin) return P::template map<F::template circular<true>>(x);
    if constexpr (kOp == ScalarOp::cos) return P::template map<F::template circular<false>>(x);
    if constexpr (kOp == ScalarOp::asin) return M::atan(x / other_side(x));
    if constexpr (kOp == ScalarOp::acos) return M::atan2(other_side(x), x);
    if constexpr (kOp == ScalarOp::atan) return M::atan(x);
    if constexpr (kOp == ScalarOp::atanh) return M::atanh(x);
    if constexpr (kOp == ScalarOp::tanh) return M::tanh(x);
    if constexpr (kOp == ScalarOp::logistic) return M::logistic(x);
    if constexpr (kOp == ScalarOp::erf) return M::erf(x);
    if constexpr (kOp == ScalarOp::erfc) return M::erfc(x);
    if constexpr (kOp == ScalarOp::multiply) return x * x;
    if constexpr (kOp == ScalarOp::convert) return x & 1.0;
  }
};

/// The quicker form of a function, for blocks that are within its range.
template <class T, ScalarOp kOp>
struct Plain : Action {
  using Fallback = Unary<kOp>;

  template <class P>
  static HWY_INLINE bool accepts(const P& x) {
    if constexpr (kOp == ScalarOp::erfc) return x.is_below(Fits<T>::kPlainErfcLimit);
    return x.abs().is_below(Fits<T>::kPlainExpLimit);
  }

  template <class P>
  static HWY_INLINE P apply(const P& x, Cursor /*at*/) {
    if constexpr (kOp == ScalarOp::exp) return Math<P>::plain_exp(x);
    if constexpr (kOp == ScalarOp::erfc) return Math<P>::plain_erfc(x);
  }
};

struct Gelu : Action {
  template <class P>
  static HWY_INLINE P apply(const P& x, Cursor /*at*/) {
    return Math<P>::gelu(x);
  }
};

struct GeluByErf : Action {
  template <class P>
  static HWY_INLINE P apply(const P& x, Cursor /*at*/) {
    return Math<P>::gelu_by_erf(x);
  }
};

struct PlainGelu : Action {
  using Fallback = Gelu;

  template <class P>
  static HWY_INLINE bool accepts(const P& x) {
    return (-x).is_below(Fits<float>::kShortGeluLimit);
  }
  template <class P>
  static HWY_INLINE P apply(const P& x, Cursor /*at*/) {
    return Math<P>::plain_gelu(x);
  }
};

struct ThroughBFloat16 : Action {
  template <class P>
  static HWY_INLINE P apply(const P& x, Cursor /*at*/) {
    return P::template map<rounded>(x);
  }

  static HWY_INLINE hn::Vec<Tag<float>> rounded(hn::Vec<Tag<float>> x) {
    const Tag<uint32_t> words;
    const auto bits = hn::BitCast(words, x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto nearest =
        hn::And(hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7fff)), hn::Set(words, 0xffff0000));
    return hn::IfThenElse(hn::Eq(x, x), hn::BitCast(Tag<float>(), nearest), x);
  }
};

struct ThroughFloat16 : Action {
  template <class P>
  static HWY_INLINE P apply(const P& x, Cursor /*at*/) {
    return P::template map<rounded>(x);
  }

  static HWY_INLINE hn::Vec<Tag<float>> rounded(hn::Vec<Tag<float>> x) {
    return hn::PromoteTo(Tag<float>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<float>>(), x));
  }
};

template <class T, ScalarOp... kOps>
StageCode find_among(ScalarOp op) {
  StageCode code;
  ((code = op == kOps ? code_of<T, Unary<kOps>>() : code), ...);
  return code;
}

template <class T>
StageCode find_for(ScalarOp op) {
  using enum ScalarOp;
  if (op == exp) return code_of<T, Plain<T, exp>>();
  if constexpr (std::is_same_v<T, float>) {
    if (op == erfc) return code_of<T, Plain<T, erfc>>();
  }
  return find_among<T, negate, abs, sign, floor, ceil, round, sqrt, rsqrt, expm1, log, log1p, sin,
                    cos, asin, acos, atan, tanh, atanh, logistic, erf, erfc, multiply, convert>(op);
}

}  // namespace

StageCode find_unary(ScalarOp op, DType dtype) {
  return dtype == DType::float32 ? find_for<float>(op) : find_for<double>(op);
}

StageCode find_gelu(ScalarOp spelling) {
  return spelling == ScalarOp::erf ? code_of<float, GeluByErf>() : code_of<float, PlainGelu>();
}

StageCode find_rounding(DType half) {
  if (half == DType::bfloat16) return code_of<float, ThroughBFloat16>();
  // Highway's fallbacks cut the fraction off, and know no infinity.
  if constexpr (HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR) return {};
  return code_of<float, ThroughFloat16>();
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

StageCode find_unary_stage(ir::ScalarOp op, DType dtype) {
  return RILLET_DISPATCH(find_unary)(op, dtype);
}

StageCode find_gelu_stage(ir::ScalarOp spelling) { return RILLET_DISPATCH(find_gelu)(spelling); }

StageCode find_rounding_stage(DType half) { return RILLET_DISPATCH(find_rounding)(half); }

}  // namespace rillet::cpu
#endif
