// Several vectors that are computed as one, step by step, so that none waits for its own latency.
#if defined(RILLET_CPU_VECTOR_PACK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RILLET_CPU_VECTOR_PACK_INL_H_
#undef RILLET_CPU_VECTOR_PACK_INL_H_
#else
#define RILLET_CPU_VECTOR_PACK_INL_H_
#endif

#include <array>
#include <limits>

#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

/// A comparison gives a mask: all bits are set where it holds.
template <class T, size_t... kIndex>
class Pack {
 public:
  using Element = T;
  using D = Tag<T>;
  using V = hn::Vec<D>;
  /// For a parameter list with each vector.
  template <size_t>
  using Vector = V;
  static constexpr size_t kVectors = sizeof...(kIndex);

  HWY_INLINE explicit Pack(Vector<kIndex>... vectors) : v{vectors...} {}
  HWY_INLINE Pack(double number) : v{((void)kIndex, hn::Set(D(), static_cast<T>(number)))...} {}
  /// GCC keeps a pack in memory if it is ever copied as a whole.
  HWY_INLINE Pack(const Pack& other) : v{other.v[kIndex]...} {}

  /// Calls a function on each vector of the packs.
  template <auto kFunction, class... Packs>
  static HWY_INLINE Pack map(const Packs&... packs) {
    return Pack(call<kFunction, kIndex>(packs...)...);
  }

  HWY_INLINE Pack operator-() const { return Pack(hn::Neg(v[kIndex])...); }
  HWY_INLINE Pack operator+(const Pack& b) const {
    return Pack(hn::Add(v[kIndex], b.v[kIndex])...);
  }
  HWY_INLINE Pack operator-(const Pack& b) const {
    return Pack(hn::Sub(v[kIndex], b.v[kIndex])...);
  }
  HWY_INLINE Pack operator*(const Pack& b) const {
    return Pack(hn::Mul(v[kIndex], b.v[kIndex])...);
  }
  HWY_INLINE Pack operator/(const Pack& b) const {
    return Pack(Divide::apply(v[kIndex], b.v[kIndex])...);
  }
  HWY_INLINE Pack operator&(const Pack& b) const {
    return Pack(hn::And(v[kIndex], b.v[kIndex])...);
  }
  HWY_INLINE Pack operator|(const Pack& b) const { return Pack(hn::Or(v[kIndex], b.v[kIndex])...); }
  HWY_INLINE Pack operator^(const Pack& b) const {
    return Pack(hn::Xor(v[kIndex], b.v[kIndex])...);
  }
  HWY_INLINE Pack operator~() const { return Pack(hn::Not(v[kIndex])...); }
  HWY_INLINE Pack operator<(const Pack& b) const {
    return Pack(hn::VecFromMask(D(), hn::Lt(v[kIndex], b.v[kIndex]))...);
  }
  HWY_INLINE Pack operator<=(const Pack& b) const {
    return Pack(hn::VecFromMask(D(), hn::Le(v[kIndex], b.v[kIndex]))...);
  }
  HWY_INLINE Pack equals(const Pack& b) const {
    return Pack(hn::VecFromMask(D(), hn::Eq(v[kIndex], b.v[kIndex]))...);
  }
  HWY_INLINE Pack selects(const Pack& if_true, const Pack& if_false) const {
    return Pack(hn::IfVecThenElse(v[kIndex], if_true.v[kIndex], if_false.v[kIndex])...);
  }
  /// The same by the sign bit alone.
  HWY_INLINE Pack sign_selects(const Pack& if_set, const Pack& if_clear) const {
    // Highway's fallbacks compare with 0, which a -0 is not below.
    if constexpr (HWY_TARGET == HWY_EMU128 || HWY_TARGET == HWY_SCALAR)
      return shifted_right<8 * sizeof(T) - 1>().selects(if_set, if_clear);
    return Pack(hn::IfNegativeThenElse(v[kIndex], if_set.v[kIndex], if_clear.v[kIndex])...);
  }

  /// These two round once, if the processor can.
  HWY_INLINE Pack times_plus(const Pack& factor, const Pack& term) const {
    return Pack(hn::MulAdd(v[kIndex], factor.v[kIndex], term.v[kIndex])...);
  }
  HWY_INLINE Pack minus_product(const Pack& a, const Pack& b) const {
    return Pack(hn::NegMulAdd(a.v[kIndex], b.v[kIndex], v[kIndex])...);
  }
  HWY_INLINE Pack abs() const { return Pack(hn::Abs(v[kIndex])...); }
  HWY_INLINE Pack sign_bit() const { return *this & -0.0; }
  /// These keep a NaN.
  HWY_INLINE Pack at_most(const Pack& bound) const {
    return Pack(HWY_NAMESPACE::at_most(v[kIndex], bound.v[kIndex])...);
  }
  HWY_INLINE Pack at_least(const Pack& bound) const {
    return Pack(HWY_NAMESPACE::at_least(v[kIndex], bound.v[kIndex])...);
  }

  // Arithmetic on the bits, as signed integers.

  HWY_INLINE Pack plus_bits(const Pack& b) const {
    return Pack(number(hn::Add(bits(v[kIndex]), bits(b.v[kIndex])))...);
  }
  HWY_INLINE Pack minus_bits(const Pack& b) const {
    return Pack(number(hn::Sub(bits(v[kIndex]), bits(b.v[kIndex])))...);
  }
  template <int kCount>
  HWY_INLINE Pack shifted_left() const {
    return Pack(number(hn::ShiftLeft<kCount>(bits(v[kIndex])))...);
  }
  template <int kCount>
  HWY_INLINE Pack shifted_right() const {
    return Pack(number(hn::ShiftRight<kCount>(bits(v[kIndex])))...);
  }

  /// Whether every element is below a positive limit, or is a NaN with its sign bit set.
  /// Comparing the bits leaves the multipliers free.
  HWY_INLINE bool is_below(double limit) const {
    auto largest = bits(v[0]);
    ((largest = hn::Max(largest, bits(v[kIndex]))), ...);
    return hn::AllTrue(Integers(), hn::Lt(largest, bits(hn::Set(D(), static_cast<T>(limit)))));
  }

  V v[kVectors];

 private:
  using Integers = hn::RebindToSigned<D>;

  static HWY_INLINE hn::Vec<Integers> bits(V x) { return hn::BitCast(Integers(), x); }
  static HWY_INLINE V number(hn::Vec<Integers> x) { return hn::BitCast(D(), x); }

  template <auto kFunction, size_t kWhich, class... Packs>
  static HWY_INLINE V call(const Packs&... packs) {
    return kFunction(packs.v[kWhich]...);
  }
};

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
