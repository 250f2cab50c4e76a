#include "backends/cpu/vector/reduce.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <type_traits>
#include <utility>

#include "backends/cpu/vector/targets.h"
#include "core/dispatch.h"
#include "core/vector_loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/reduce.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

// What is reduced. Each is like a pointer.

template <class T, class Op>
struct Elements {
  HWY_INLINE Elements operator+(int64_t offset) const { return {x + offset}; }
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d) const {
    return hn::LoadU(d, x);
  }
  template <class D>
  HWY_INLINE hn::Vec<D> join(D d, hn::Vec<D> total) const {
    return Op::apply(total, load(d));
  }

  const T* x;
};

template <class T>
struct Products {
  HWY_INLINE Products operator+(int64_t offset) const { return {x + offset, y + offset}; }
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d) const {
    return hn::Mul(hn::LoadU(d, x), hn::LoadU(d, y));
  }
  template <class D>
  HWY_INLINE hn::Vec<D> join(D d, hn::Vec<D> total) const {
    return hn::MulAdd(hn::LoadU(d, x), hn::LoadU(d, y), total);
  }

  const T* x;
  const T* y;
};

template <class T, class Op, class Terms = Elements<T, Op>>
class Reduction {
 public:
  static void along_rows(Terms x, int64_t rows, int64_t width, T* result) {
    if (width == 2) return along_short_rows<2>(x, rows, result);
    if (width == 3) return along_short_rows<3>(x, rows, result);
    if (width == kLanes<T>) return along_short_rows<kLanes<T>>(x, rows, result);
    if (width == 2 * kLanes<T>) return along_short_rows<2 * kLanes<T>>(x, rows, result);
    if (width == 4 * kLanes<T>) return along_short_rows<4 * kLanes<T>>(x, rows, result);
    for (int64_t row = 0; row < rows; ++row) result[row] = join_row(x + row * width, width);
  }

  static void down_columns(Terms x, int64_t rows, int64_t width, int64_t stride, T* result,
                           bool accumulate) {
    // Several short dense rows count as one of whole vectors, and its parts are joined afterwards.
    constexpr int64_t kWidth = kStrip * kLanes<T>;
    if (stride == width && width < kWidth && rows * width >= 4 * kWidth) {
      const int64_t fold = kWidth % width == 0 ? kWidth / width : kLanes<T>;
      if (rows >= 4 * fold) {
        std::array<T, kWidth * kLanes<T>> parts;
        down_strips(x, rows / fold, fold * width, fold * width, parts.data(), false);
        Reduction<T, Op>::down_strips({parts.data()}, fold, width, width, result,
                                      std::exchange(accumulate, true));
        x = x + rows / fold * fold * width;
        rows %= fold;
      }
    }
    if (rows > 0) down_strips(x, rows, width, stride, result, accumulate);
  }

  static HWY_NOINLINE void down_strips(Terms x, int64_t rows, int64_t width, int64_t stride,
                                       T* result, bool accumulate) {
    const Tag<T> whole;
    int64_t done = 0;
    for (; done + kStrip * kLanes<T> <= width; done += kStrip * kLanes<T>) {
      std::array<hn::Vec<Tag<T>>, kStrip> totals;
      RILLET_UNROLL
      for (int64_t i = 0; i < kStrip; ++i) totals[i] = (x + done + i * kLanes<T>).load(whole);
      for (int64_t row = 1; row < rows; ++row) {
        RILLET_UNROLL
        for (int64_t i = 0; i < kStrip; ++i) {
          totals[i] = (x + row * stride + done + i * kLanes<T>).join(whole, totals[i]);
        }
      }
      RILLET_UNROLL
      for (int64_t i = 0; i < kStrip; ++i) {
        store(whole, totals[i], result + done + i * kLanes<T>, accumulate);
      }
    }
    for_each_vector<T>(done, width, [=](auto d, int64_t i) HWY_ATTR {
      store(d, join(d, x + i, rows, stride), result + i, accumulate);
    });
  }

 private:
  /// The vectors of totals that stay in registers.
  static constexpr int64_t kStrip = 8;

  /// Totals start from their first term, but a sum starts from 0, and so is never -0.
  template <class D>
  static HWY_INLINE hn::Vec<D> from_identity([[maybe_unused]] D d, hn::Vec<D> total) {
    if constexpr (std::is_same_v<Op, Add>) return hn::Add(total, hn::Zero(d));
    return total;
  }

  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> total, T* to, bool accumulate) {
    hn::StoreU(accumulate ? Op::apply(hn::LoadU(d, to), total) : from_identity(d, total), d, to);
  }

  /// Joins `count` vectors that are `stride` elements apart, in four chains to hide latency.
  template <class D>
  static HWY_INLINE hn::Vec<D> join(D d, Terms x, int64_t count, int64_t stride) {
    auto a = x.load(d);
    int64_t i = 1;
    if (count >= 4) {
      auto b = (x + stride).load(d);
      auto c = (x + 2 * stride).load(d);
      auto e = (x + 3 * stride).load(d);
      for (i = 4; i + 4 <= count; i += 4) {
        a = (x + i * stride).join(d, a);
        b = (x + (i + 1) * stride).join(d, b);
        c = (x + (i + 2) * stride).join(d, c);
        e = (x + (i + 3) * stride).join(d, e);
      }
      a = Op::apply(Op::apply(a, b), Op::apply(c, e));
    }
    for (; i < count; ++i) a = (x + i * stride).join(d, a);
    return a;
  }

  /// Joins the lanes, and on the way takes in the `count` elements at `x`, which are fewer.
  template <class D>
  static HWY_INLINE T finish([[maybe_unused]] D d, hn::Vec<D> lanes, [[maybe_unused]] Terms x,
                             [[maybe_unused]] int64_t count) {
    if constexpr (kLanesOf<D> == 1) {
      return hn::GetLane(from_identity(d, lanes));
    } else {
#if HWY_TARGET != HWY_SCALAR
      const hn::Half<D> half;
      const int64_t taken = count & kLanesOf<D> / 2;
      auto joined = Op::apply(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes));
      if (taken > 0) joined = x.join(half, joined);
      return finish(half, joined, x + taken, count);
#endif
    }
  }

  /// With the widest vectors that the row fills.
  template <class D = Tag<T>>
  static HWY_INLINE T join_row(Terms x, int64_t width) {
    constexpr int64_t kCount = kLanesOf<D>;
    if constexpr (kCount > 1) {
      if (width < kCount) return join_row<hn::Half<D>>(x, width);
    }
    const int64_t vectors = std::is_same_v<D, Tag<T>> ? width / kCount : 1;
    return finish(D(), join(D(), x, vectors, kCount), x + vectors * kCount, width);
  }

  /// A constant width leaves no loop and no branch within a row.
  template <int64_t kWidth>
  static void along_short_rows(Terms x, int64_t rows, T* result) {
    for (int64_t row = 0; row < rows; ++row) result[row] = join_row(x + row * kWidth, kWidth);
  }
};

template <class T, class Op>
struct Entries {
  using Single = Reduction<T, Op>;
  using Paired = Reduction<T, Op, Products<T>>;

  static void along_rows(const std::byte* x, int64_t rows, int64_t width, std::byte* result) {
    Single::along_rows({as<T>(x)}, rows, width, as<T>(result));
  }
  static void down_columns(const std::byte* x, int64_t rows, int64_t width, int64_t stride,
                           std::byte* result, bool accumulate) {
    Single::down_columns({as<T>(x)}, rows, width, stride, as<T>(result), accumulate);
  }
  static void products_along_rows(const std::byte* x, const std::byte* y, int64_t rows,
                                  int64_t width, std::byte* result) {
    Paired::along_rows({as<T>(x), as<T>(y)}, rows, width, as<T>(result));
  }
  static void products_down_columns(const std::byte* x, const std::byte* y, int64_t rows,
                                    int64_t width, std::byte* result, bool accumulate) {
    Paired::down_columns({as<T>(x), as<T>(y)}, rows, width, width, as<T>(result), accumulate);
  }

  static void into_rows(const std::byte* x, std::span<const int64_t> rows, int64_t width,
                        std::byte* result) {
    const T* from = as<T>(x);
    for (const int64_t row : rows) {
      T* const to = as<T>(result) + std::max<int64_t>(row, 0) * width;
      for_each_vector<T>(0, row < 0 ? 0 : width, [=](auto d, int64_t i) HWY_ATTR {
        hn::StoreU(Op::apply(hn::LoadU(d, to + i), hn::LoadU(d, from + i)), d, to + i);
      });
      from += width;
    }
  }

  static ReduceFunctions functions() {
    if constexpr (std::is_same_v<Op, Add>) {
      return {along_rows, down_columns, into_rows, products_along_rows, products_down_columns};
    } else {
      return {along_rows, down_columns, into_rows};
    }
  }
};

template <class T>
ReduceFunctions find_for(ir::ScalarOp combiner) {
  if (combiner == ir::ScalarOp::add) return Entries<T, Add>::functions();
  if (combiner == ir::ScalarOp::multiply) return Entries<T, Multiply>::functions();
  if (combiner == ir::ScalarOp::maximum) return Entries<T, Maximum>::functions();
  if (combiner == ir::ScalarOp::minimum) return Entries<T, Minimum>::functions();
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
  static constexpr int64_t kBlock = 64;

  static void along_rows(const std::byte* data, int64_t rows, int64_t width, std::byte* result) {
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = reinterpret_cast<const T*>(data) + row * width;
      T total = x[0];
      int64_t i = 1;
      if (width >= 2 * kBlock) {
        std::array<T, kBlock> totals;
        std::copy_n(x, kBlock, totals.begin());
        for (i = kBlock; i + kBlock <= width; i += kBlock) join_row(x + i, kBlock, totals.data());
        total = std::accumulate(totals.begin() + 1, totals.end(), totals[0], Join());
      }
      for (; i < width; ++i) total = Join()(total, x[i]);
      reinterpret_cast<T*>(result)[row] = total;
    }
  }

  static void down_columns(const std::byte* data, int64_t rows, int64_t width, int64_t stride,
                           std::byte* result, bool accumulate) {
    auto* totals = reinterpret_cast<T*>(result);
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = reinterpret_cast<const T*>(data) + row * stride;
      if (row == 0 && !accumulate) {
        std::copy_n(x, width, totals);
      } else {
        join_row(x, width, totals);
      }
    }
  }

  static void into_rows(const std::byte* data, std::span<const int64_t> rows, int64_t width,
                        std::byte* result) {
    const T* x = reinterpret_cast<const T*>(data);
    const auto join_all = [&](auto known_width) {
      for (const int64_t row : rows) {
        if (row >= 0) join_row(x, known_width, reinterpret_cast<T*>(result) + row * known_width);
        x += known_width;
      }
    };
    width == 1 ? join_all(std::integral_constant<int64_t, 1>()) : join_all(width);
  }

  [[gnu::always_inline]] static void join_row(const T* x, int64_t width, T* totals) {
    vector_loop(width, [=](int64_t i) { totals[i] = Join()(totals[i], x[i]); });
  }

  static constexpr ReduceFunctions kFunctions = {along_rows, down_columns, into_rows};
};

template <class T>
ReduceFunctions find_for_integers(ir::ScalarOp combiner) {
  using Bits = std::make_unsigned_t<T>;  // Whose arithmetic wraps around.
  using Times = decltype([](Bits a, Bits b) -> Bits { return 1U * a * b; });  // Never as an int.
  using Greater = decltype([](T a, T b) { return a < b ? b : a; });
  using Smaller = decltype([](T a, T b) { return b < a ? b : a; });
  switch (combiner) {
      // clang-format off
    case ir::ScalarOp::add: return PlainReduction<Bits, std::plus<Bits>>::kFunctions;
    case ir::ScalarOp::multiply: return PlainReduction<Bits, Times>::kFunctions;
    case ir::ScalarOp::maximum: return PlainReduction<T, Greater>::kFunctions;
    case ir::ScalarOp::minimum: return PlainReduction<T, Smaller>::kFunctions;
    case ir::ScalarOp::bit_and: return PlainReduction<Bits, std::bit_and<Bits>>::kFunctions;
    case ir::ScalarOp::bit_or: return PlainReduction<Bits, std::bit_or<Bits>>::kFunctions;
    default: return {};
      // clang-format on
  }
}

}  // namespace

ReduceFunctions find_reduce_functions(ir::ScalarOp combiner, DType dtype) {
  if (dtype == DType::float32 || dtype == DType::float64) {
    return RILLET_DISPATCH(find_vector_reduction)(combiner, dtype);
  }
  if (dtype == DType::boolean && combiner != ir::ScalarOp::add) dtype = DType::uint8;
  ReduceFunctions functions;
  if (is_integer(dtype)) {
    dispatch(kIntegerTypes, dtype, [&]<class T>() { functions = find_for_integers<T>(combiner); });
  }
  return functions;
}

}  // namespace rillet::cpu
#endif
