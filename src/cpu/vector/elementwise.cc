#include "cpu/vector/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/elementwise.cc"
#include <hwy/foreach_target.h>

#include "cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

using ir::ScalarOp;

template <class T>
class TileFunctions {
 public:
  static TileFunction find(ScalarOp op) {
    switch (op) {
        // clang-format off
      case ScalarOp::negate: return map<negate>;
      case ScalarOp::abs: return map<abs>;
      case ScalarOp::sign: return map<sign>;
      case ScalarOp::floor: return map<floor>;
      case ScalarOp::ceil: return map<ceil>;
      case ScalarOp::sqrt: return costly_map<sqrt>;
      case ScalarOp::rsqrt: return costly_map<rsqrt>;
      case ScalarOp::exp: return costly_map<M::exp>;
      case ScalarOp::expm1: return costly_map<M::expm1>;
      case ScalarOp::log: return costly_map<M::log>;
      case ScalarOp::log1p: return costly_map<M::log1p>;
      case ScalarOp::sin: return costly_map<circular<true>>;
      case ScalarOp::cos: return costly_map<circular<false>>;
      case ScalarOp::tanh: return costly_map<M::tanh>;
      case ScalarOp::logistic: return costly_map<M::logistic>;
      case ScalarOp::erf: return costly_map<M::erf>;
      case ScalarOp::erfc: return costly_map<M::erfc>;
      case ScalarOp::add: return map<binary<Add>>;
      case ScalarOp::subtract: return map<binary<Subtract>>;
      case ScalarOp::multiply: return map<binary<Multiply>>;
      case ScalarOp::divide: return costly_map<divide>;
      case ScalarOp::maximum: return map<binary<Maximum>>;
      case ScalarOp::minimum: return map<binary<Minimum>>;
      default: return nullptr;
        // clang-format on
    }
  }

  static TileFunction find_combined(ScalarOp inner, ScalarOp outer, int position) {
    switch (inner) {
        // clang-format off
      case ScalarOp::add: return find_after<Add>(outer, position);
      case ScalarOp::subtract: return find_after<Subtract>(outer, position);
      case ScalarOp::multiply: return find_after<Multiply>(outer, position);
      case ScalarOp::logistic: return outer == ScalarOp::multiply ? costly_map<gate> : nullptr;
      case ScalarOp::less: return find_after_test<less>(outer);
      case ScalarOp::less_equal: return find_after_test<less_equal>(outer);
      case ScalarOp::equal: return find_after_test<equal>(outer);
      default: return nullptr;
        // clang-format on
    }
  }

 private:
  using M = Math<T>;
  using D = Tag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kSize = sizeof(T);
  /// Vectors that are computed side by side, to hide latency.
  static constexpr int64_t kGroup = kLanes<T> == 1 ? 1 : std::min<int64_t>(4, kBlock / kLanes<T>);

  template <class... Operands>
  static constexpr auto indices_of(V (* /*function*/)(Operands...)) {
    return std::index_sequence_for<Operands...>();
  }

  template <auto kFunction, bool kFetches, size_t... kIndex>
  static HWY_INLINE void map_blocks(std::index_sequence<kIndex...> /*indices*/,
                                    const TileOperands& operands, T* result, int64_t count) {
    std::array<TileOperand, sizeof...(kIndex)> in = {operands[kIndex]...};
    const auto upcoming = operands.upcoming;
    for (int64_t done = 0; done < count; done += kBlock, result += kBlock) {
      if (kFetches && upcoming[0] != nullptr) {
        RILLET_UNROLL
        for (int64_t i = 0; i < kBlock; i += kCacheLine / kSize) {
          prefetch(upcoming[0], (done + i) * kSize);
          prefetch(upcoming[1], (done + i) * kSize);
        }
      }
      for (int64_t i = 0; i < kBlock; i += kGroup * kLanes<T>) {
        std::array<V, kGroup> values;
        RILLET_UNROLL
        for (int64_t v = 0; v < kGroup; ++v) {
          values[v] = kFunction(hn::LoadU(D(), as<T>(in[kIndex].data) + i + v * kLanes<T>)...);
        }
        RILLET_UNROLL
        for (int64_t v = 0; v < kGroup; ++v) hn::StoreU(values[v], D(), result + i + v * kLanes<T>);
      }
      ((in[kIndex].data += in[kIndex].step), ...);
    }
  }

  template <auto kFunction>
  static void map(const TileOperands& operands, std::byte* result, int64_t count) {
    map_blocks<kFunction, false>(indices_of(kFunction), operands, as<T>(result), count);
  }
  template <auto kFunction>
  static void costly_map(const TileOperands& operands, std::byte* result, int64_t count) {
    map_blocks<kFunction, true>(indices_of(kFunction), operands, as<T>(result), count);
  }

  template <class Inner>
  static TileFunction find_after(ScalarOp outer, int position) {
    if (outer == ScalarOp::add) return map<nested_first<Inner, Add>>;
    if (outer == ScalarOp::multiply) return map<nested_first<Inner, Multiply>>;
    if (outer != ScalarOp::subtract) return nullptr;
    return position == 0 ? map<nested_first<Inner, Subtract>> : map<nested_second<Inner, Subtract>>;
  }

  template <auto kTest>
  static TileFunction find_after_test(ScalarOp outer) {
    if (outer == ScalarOp::select) return map<select_if<kTest>>;
    return outer == ScalarOp::convert ? map<one_if<kTest>> : nullptr;
  }

  static HWY_INLINE V negate(V x) { return hn::Neg(x); }
  static HWY_INLINE V abs(V x) { return hn::Abs(x); }
  static HWY_INLINE V sign(V x) {
    return hn::IfThenElse(hn::Gt(hn::Abs(x), M::splat(0)), hn::CopySignToAbs(M::splat(1), x), x);
  }
  static HWY_INLINE V floor(V x) { return hn::Floor(x); }
  static HWY_INLINE V ceil(V x) { return hn::Ceil(x); }
  static HWY_INLINE V sqrt(V x) {
    if constexpr (kLanes<T> == 1) {  // Highway's fallback is only an estimate.
      return hn::Set(D(), std::sqrt(hn::GetLane(x)));
    } else {
      return hn::Sqrt(x);
    }
  }
  static HWY_INLINE V rsqrt(V x) { return hn::Div(M::splat(1), sqrt(x)); }
  static HWY_INLINE V divide(V a, V b) { return hn::Div(a, b); }
  static HWY_INLINE V gate(V x, V gated) { return hn::Mul(M::logistic(x), gated); }

  /// Highway's sine and cosine lose accuracy on large angles, which go to the C library.
  template <bool kSine>
  static HWY_NOINLINE V circular(V x) {
    constexpr T kLimit = 1000;
    const auto small = hn::Le(hn::Abs(x), M::splat(kLimit));
    const V angle = hn::IfThenElseZero(small, x);
    const V fast = kSine ? hn::Sin(D(), angle) : hn::Cos(D(), angle);
    if (hn::AllTrue(D(), small)) return fast;
    std::array<T, kLanes<T>> lanes;
    hn::StoreU(x, D(), lanes.data());
    for (T& lane : lanes) lane = kSine ? std::sin(lane) : std::cos(lane);
    return hn::IfThenElse(small, fast, hn::LoadU(D(), lanes.data()));
  }

  template <class Op>
  static HWY_INLINE V binary(V a, V b) {
    return Op::apply(a, b);
  }
  template <class Inner, class Outer>
  static HWY_INLINE V nested_first(V a, V b, V c) {
    return Outer::apply(Inner::apply(a, b), c);
  }
  template <class Inner, class Outer>
  static HWY_INLINE V nested_second(V a, V b, V c) {
    return Outer::apply(c, Inner::apply(a, b));
  }

  static HWY_INLINE hn::Mask<D> less(V a, V b) { return hn::Lt(a, b); }
  static HWY_INLINE hn::Mask<D> less_equal(V a, V b) { return hn::Le(a, b); }
  static HWY_INLINE hn::Mask<D> equal(V a, V b) { return hn::Eq(a, b); }
  template <auto kTest>
  static HWY_INLINE V select_if(V a, V b, V yes, V no) {
    return hn::IfThenElse(kTest(a, b), yes, no);
  }
  template <auto kTest>
  static HWY_INLINE V one_if(V a, V b) {
    return hn::IfThenElseZero(kTest(a, b), M::splat(1));
  }
};

/// Selects between elements of any dtype that is as wide as `Bits`.
template <class Bits>
void select(const TileOperands& operands, std::byte* result, int64_t count) {
  const Tag<Bits> d;
  const hn::Rebind<uint8_t, Tag<Bits>> bytes;
  const hn::Rebind<uint32_t, Tag<Bits>> words;
  for (int64_t block = 0; block * kBlock < count; ++block) {
    const auto* condition = as<uint8_t>(operands[0].data + block * operands[0].step);
    const auto* yes = as<Bits>(operands[1].data + block * operands[1].step);
    const auto* no = as<Bits>(operands[2].data + block * operands[2].step);
    for (int64_t i = 0; i < kBlock; i += kLanes<Bits>) {
      const auto word = hn::PromoteTo(words, hn::LoadU(bytes, condition + i));
      hn::Vec<Tag<Bits>> flag;
      if constexpr (sizeof(Bits) == 4) {
        flag = word;
      } else {
        flag = hn::PromoteTo(d, word);
      }
      hn::StoreU(
          hn::IfThenElse(hn::Eq(flag, hn::Zero(d)), hn::LoadU(d, no + i), hn::LoadU(d, yes + i)), d,
          as<Bits>(result) + block * kBlock + i);
    }
  }
}

}  // namespace

TileFunction find_vector_function(ScalarOp op, DType dtype) {
  if (op == ScalarOp::select && !holds_objects(dtype)) {
    if (size_of(dtype) == 4) return select<uint32_t>;
    if (size_of(dtype) == 8) return select<uint64_t>;
  }
  if (dtype == DType::float32) return TileFunctions<float>::find(op);
  return dtype == DType::float64 ? TileFunctions<double>::find(op) : nullptr;
}

TileFunction find_vector_pair(ScalarOp inner, ScalarOp outer, int position, DType dtype) {
  if (dtype == DType::float32) return TileFunctions<float>::find_combined(inner, outer, position);
  if (dtype == DType::float64) return TileFunctions<double>::find_combined(inner, outer, position);
  return nullptr;
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(find_vector_function);
HWY_EXPORT(find_vector_pair);

TileFunction find_tile_function(ir::ScalarOp op, DType operand, DType result) {
  const TileFunction function = HWY_DYNAMIC_DISPATCH(find_vector_function)(op, operand);
  return function != nullptr ? function : find_plain_function(op, operand, result);
}

TileFunction find_combined_function(ir::ScalarOp inner, ir::ScalarOp outer, int position,
                                    DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_vector_pair)(inner, outer, position, dtype);
}

}  // namespace rillet::cpu
#endif
