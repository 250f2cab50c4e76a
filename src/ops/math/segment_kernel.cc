#include "ops/math/segment_kernel.h"

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "core/vector_loop.h"

namespace rillet::ops {
namespace {

constexpr size_t kRowsAhead = 8;

/// Integers wrap around instead of overflowing, and halves add up in float.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t,
                                std::conditional_t<is_half(dtype_of<T>), float, T>>;

template <class T, class Beats>
constexpr auto kExtreme = [](Wide<T> best, Wide<T> next) {
  const Wide<T> winner = Beats()(T(next), T(best)) ? next : best;
  return next != next ? next : winner;  // NOLINT(misc-redundant-expression): NaN wins.
};

template <class T>
void combine(SegmentReduction reduction, const T* row, std::vector<Wide<T>>& totals) {
  const auto each = [&](auto operation) {
    Wide<T>* const to = totals.data();
    vector_loop(std::ssize(totals), [=](int64_t i) { to[i] = operation(to[i], Wide<T>(row[i])); });
  };
  if (reduction == SegmentReduction::product) {
    each(std::multiplies());
  } else if (reduction != SegmentReduction::maximum && reduction != SegmentReduction::minimum) {
    each(std::plus());
  } else if constexpr (!kIsComplex<T>) {
    if (reduction == SegmentReduction::maximum) return each(kExtreme<T, std::greater<>>);
    each(kExtreme<T, std::less<>>);
  }
}

template <class T>
T divided(Wide<T> total, double divisor) {
  if constexpr (std::is_integral_v<T>) {
    using Exact = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    return static_cast<T>(static_cast<Exact>(static_cast<T>(total)) / static_cast<Exact>(divisor));
  } else {
    return T(total / static_cast<decltype(std::abs(total))>(divisor));
  }
}

template <class T>
void reduce(SegmentReduction reduction, const T* data, int64_t width, const Ints& rows,
            const Ints& ids, std::span<T> result) {
  std::fill(result.begin(), result.end(), T(reduction == SegmentReduction::product ? 1.0F : 0.0F));
  std::vector<Wide<T>> totals(width);
  for (size_t first = 0, last = 0; first < ids.size(); first = last) {
    std::copy_n(data + rows[first] * width, width, totals.begin());
    for (last = first + 1; last < ids.size() && ids[last] == ids[first]; ++last) {
      // Picked rows may lie anywhere.
      if (last + kRowsAhead < rows.size())
        __builtin_prefetch(data + rows[last + kRowsAhead] * width);
      combine(reduction, data + rows[last] * width, totals);
    }
    double divisor = 1;
    if (reduction == SegmentReduction::mean) divisor = static_cast<double>(last - first);
    if (reduction == SegmentReduction::sqrt_n) divisor = std::sqrt(last - first);
    T* out = result.data() + ids[first] * width;
    const Wide<T>* total = totals.data();
    if (divisor == 1) {
      vector_loop(width, [=](int64_t i) { out[i] = T(total[i]); });
    } else {
      vector_loop(width, [=](int64_t i) { out[i] = divided<T>(total[i], divisor); });
    }
  }
}

}  // namespace

int64_t count_sorted_segments(const Ints& ids) {
  if (ids.empty()) return 0;
  const auto descent = std::is_sorted_until(ids.begin(), ids.end());
  if (descent != ids.end()) {
    fail("segment ids must be sorted, but {} follows {}", *descent, *(descent - 1));
  }
  require(ids.front() >= 0, "segment ids must not be negative, got {}", ids.front());
  return checked_add(ids.back(), 1);
}

void reduce_sorted_segments(SegmentReduction reduction, const Array& data, const Ints& rows,
                            const Ints& ids, Array& result) {
  if (result.size() == 0) return;
  const int64_t width = result.size() / result.shape()[0];
  dispatch(kRealTypes | kComplexTypes, data.dtype(), [&]<class T>() {
    reduce(reduction, data.data<T>().data(), width, rows, ids, result.mutable_data<T>());
  });
}

}  // namespace rillet::ops
