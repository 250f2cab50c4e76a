#include "cpu/vector/reduce.h"

#include <algorithm>
#include <functional>
#include <type_traits>

#include "cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/reduce.cc"
#include <hwy/foreach_target.h>

#include "cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Op>
struct VectorReduction {
  /// Joins `count` vectors that are `stride` elements apart, in four chains to hide latency.
  template <class D>
  static HWY_INLINE hn::Vec<D> join(D d, const T* x, int64_t count, int64_t stride) {
    auto a = hn::LoadU(d, x);
    int64_t i = 1;
    if (count >= 4) {
      auto b = hn::LoadU(d, x + stride);
      auto c = hn::LoadU(d, x + 2 * stride);
      auto e = hn::LoadU(d, x + 3 * stride);
      for (i = 4; i + 4 <= count; i += 4) {
        a = Op::apply(a, hn::LoadU(d, x + i * stride));
        b = Op::apply(b, hn::LoadU(d, x + (i + 1) * stride));
        c = Op::apply(c, hn::LoadU(d, x + (i + 2) * stride));
        e = Op::apply(e, hn::LoadU(d, x + (i + 3) * stride));
      }
      a = Op::apply(Op::apply(a, b), Op::apply(c, e));
    }
    for (; i < count; ++i) a = Op::apply(a, hn::LoadU(d, x + i * stride));
    return a;
  }

  template <class D>
  static HWY_INLINE T join_lanes(D d, hn::Vec<D> lanes) {
    if constexpr (kLanesOf<D> == 1) {
      return hn::GetLane(lanes);
    } else {
#if HWY_TARGET != HWY_SCALAR
      const hn::Half<D> half;
      return join_lanes(half, Op::apply(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
#endif
    }
    (void)d;
  }

  static void along_rows(const std::byte* data, int64_t rows, int64_t width, std::byte* result) {
    const Tag<T> d;
    const hn::CappedTag<T, 1> one;
    const int64_t vectors = width / kLanes<T>;
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = as<T>(data) + row * width;
      auto total = hn::Set(one, vectors > 0 ? join_lanes(d, join(d, x, vectors, kLanes<T>)) : *x);
      for (int64_t i = std::max<int64_t>(1, vectors * kLanes<T>); i < width; ++i) {
        total = Op::apply(total, hn::Set(one, x[i]));
      }
      as<T>(result)[row] = hn::GetLane(total);
    }
  }

  static void down_columns(const std::byte* data, int64_t rows, int64_t width, int64_t stride,
                           std::byte* result, bool accumulate) {
    for_each_vector<T>(0, width, [=](auto d, int64_t i) HWY_ATTR {
      auto total = join(d, as<T>(data) + i, rows, stride);
      if (accumulate) total = Op::apply(hn::LoadU(d, as<T>(result) + i), total);
      hn::StoreU(total, d, as<T>(result) + i);
    });
  }

  static constexpr ReduceFunctions kFunctions = {along_rows, down_columns};
};

template <class T>
ReduceFunctions find_for(ir::ScalarOp combiner) {
  if (combiner == ir::ScalarOp::add) return VectorReduction<T, Add>::kFunctions;
  if (combiner == ir::ScalarOp::maximum) return VectorReduction<T, Maximum>::kFunctions;
  if (combiner == ir::ScalarOp::minimum) return VectorReduction<T, Minimum>::kFunctions;
  return {};
}

}  // namespace

ReduceFunctions find_vector_reduction(ir::ScalarOp combiner, DType dtype) {
  return dtype == DType::float32 ? find_for<float>(combiner) : find_for<double>(combiner);
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

template <class T, class Join>
struct PlainReduction {
  static void along_rows(const std::byte* data, int64_t rows, int64_t width, std::byte* result) {
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = reinterpret_cast<const T*>(data) + row * width;
      T total = x[0];
      for (int64_t i = 1; i < width; ++i) total = Join()(total, x[i]);
      reinterpret_cast<T*>(result)[row] = total;
    }
  }

  static void down_columns(const std::byte* data, int64_t rows, int64_t width, int64_t stride,
                           std::byte* result, bool accumulate) {
    auto* totals = reinterpret_cast<T*>(result);
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = reinterpret_cast<const T*>(data) + row * stride;
      const bool first = row == 0 && !accumulate;
      for (int64_t i = 0; i < width; ++i) totals[i] = first ? x[i] : Join()(totals[i], x[i]);
    }
  }

  static constexpr ReduceFunctions kFunctions = {along_rows, down_columns};
};

template <class T>
ReduceFunctions find_for_integers(ir::ScalarOp combiner) {
  using Bits = std::make_unsigned_t<T>;  // Whose sums wrap around.
  using Greater = decltype([](T a, T b) { return std::max(a, b); });
  using Smaller = decltype([](T a, T b) { return std::min(a, b); });
  switch (combiner) {
      // clang-format off
    case ir::ScalarOp::add: return PlainReduction<Bits, std::plus<Bits>>::kFunctions;
    case ir::ScalarOp::maximum: return PlainReduction<T, Greater>::kFunctions;
    case ir::ScalarOp::minimum: return PlainReduction<T, Smaller>::kFunctions;
    case ir::ScalarOp::bit_and: return PlainReduction<Bits, std::bit_and<Bits>>::kFunctions;
    case ir::ScalarOp::bit_or: return PlainReduction<Bits, std::bit_or<Bits>>::kFunctions;
    default: return {};
      // clang-format on
  }
}

}  // namespace

HWY_EXPORT(find_vector_reduction);

ReduceFunctions find_reduce_functions(ir::ScalarOp combiner, DType dtype) {
  if (dtype == DType::float32 || dtype == DType::float64) {
    return HWY_DYNAMIC_DISPATCH(find_vector_reduction)(combiner, dtype);
  }
  if (dtype == DType::int32) return find_for_integers<int32_t>(combiner);
  if (dtype == DType::int64) return find_for_integers<int64_t>(combiner);
  if (dtype == DType::boolean && combiner != ir::ScalarOp::add) {
    return find_for_integers<uint8_t>(combiner);
  }
  return {};
}

}  // namespace rillet::cpu
#endif
