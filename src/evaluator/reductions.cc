// Primitives that combine or order elements.
#include <algorithm>
#include <numeric>

#include "evaluator/primitives.h"
#include "evaluator/scalars.h"

namespace rillet::reference {
namespace {

using ir::ScalarOp;

template <class Wide>
Wide identity(ScalarOp combiner, DType dtype) {
  return widened<Wide>(ir::identity_of(combiner, dtype)).front();
}

/// Calls `body(offset of its first element, distance between elements)` for every line along
/// `axis`, in row-major order. The array must not be empty.
template <class Body>
void for_each_line(const Shape& shape, int64_t axis, Body body) {
  const int64_t inner = shape.slice(axis + 1, shape.rank()).num_elements();
  const int64_t size = shape.num_elements();
  for (int64_t block = 0; block < size; block += shape[axis] * inner) {
    for (int64_t i = 0; i < inner; ++i) body(block + i, inner);
  }
}

/// Pooling slides along neither the batch nor the channels.
detail::Windows pooling_windows(const Shape& input, const Shape& output, ir::Window window) {
  window.insert(window.begin(), ir::WindowDim{});
  window.emplace_back();
  return windows_between(input, output, window);
}

/// The order of `argsort`, in which NaN is greatest.
template <class Wide>
bool sorts_before(Wide a, Wide b) {
  return a < b || (is_nan(b) && !is_nan(a));
}

}  // namespace

void scatter(ScalarOp combiner, const Array& x, const Array& indices, const Array& updates,
             Array& result) {
  const int64_t inner = x.shape()[1];
  const Ints rows = indices.to_ints();
  dispatch(kWideTypes, wide_dtype(x.dtype()), [&]<class Wide>() {
    const BinaryFunction<Wide> combine = binary_function<Wide>(combiner);
    const std::vector<Wide> elements = widened<Wide>(updates);
    std::vector<Wide> totals = widened<Wide>(x);
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if (rows[i] < 0 || rows[i] >= x.shape()[0]) continue;
      for (int64_t j = 0; j < inner; ++j) {
        Wide& total = totals[(rows[i] * inner) + j];
        total = combine(total, elements[(i * inner) + j]);
      }
    }
    store<Wide>(totals, result);
  });
}

void reduce(ScalarOp combiner, const Array& x, Array& result) {
  dispatch(kWideTypes, wide_dtype(x.dtype()), [&]<class Wide>() {
    std::vector<Wide> totals(result.size(), identity<Wide>(combiner, x.dtype()));
    detail::reduce(widened<Wide>(x).data(), x.shape(), totals.data(), result.shape(),
                   binary_function<Wide>(combiner));
    store<Wide>(totals, result);
  });
}

void arg_reduce(const Array& x, const ir::Reduction& reduction, Array& result) {
  const int64_t axis = reduction.axes.front();
  const int64_t length = x.shape()[axis];
  require(length > 0, "an empty axis has no extreme element: axis {} of {}", axis, x.type());
  dispatch(kOrderedWideTypes, wide_dtype(x.dtype()), [&]<class Wide>() {
    const auto beats = [&](Wide a, Wide b) {
      return (reduction.combiner == ScalarOp::maximum ? a > b : a < b) || (is_nan(b) && !is_nan(a));
    };
    const std::vector<Wide> elements = widened<Wide>(x);
    int64_t* winners = result.mutable_data<int64_t>().data();
    for_each_line(x.shape(), axis, [&](int64_t first, int64_t step) {
      int64_t best = 0;
      for (int64_t i = 1; i < length; ++i) {
        if (beats(elements[first + (i * step)], elements[first + (best * step)])) best = i;
      }
      *winners++ = best;
    });
  });
}

void scan(const Array& x, const ir::Scan& scan, Array& result) {
  const int64_t length = x.shape()[scan.axis];
  dispatch(kWideTypes, wide_dtype(x.dtype()), [&]<class Wide>() {
    const BinaryFunction<Wide> combine = binary_function<Wide>(scan.combiner);
    const Wide initial = identity<Wide>(scan.combiner, x.dtype());
    std::vector<Wide> elements = widened<Wide>(x);
    for_each_line(x.shape(), scan.axis, [&](int64_t first, int64_t step) {
      Wide before = initial;
      for (int64_t i = 0; i < length; ++i) {
        Wide& element = elements[first + ((scan.reverse ? length - 1 - i : i) * step)];
        const Wide after = combine(before, element);
        element = scan.exclusive ? before : after;
        before = after;
      }
    });
    store<Wide>(elements, result);
  });
}

void reduce_window(const Array& x, const ir::Pooling& pooling, Array& result) {
  const detail::Windows windows = pooling_windows(x.shape(), result.shape(), pooling.window);
  dispatch(kWideTypes, wide_dtype(x.dtype()), [&]<class Wide>() {
    std::vector<Wide> totals(result.size(), identity<Wide>(pooling.combiner, x.dtype()));
    detail::reduce_window(widened<Wide>(x).data(), windows, totals.data(),
                          binary_function<Wide>(pooling.combiner));
    store<Wide>(totals, result);
  });
}

void select_and_scatter(const Array& x, const Array& source, const ir::Pooling& pooling,
                        Array& result) {
  const detail::Windows windows = pooling_windows(x.shape(), source.shape(), pooling.window);
  dispatch(kOrderedWideTypes, wide_dtype(x.dtype()), [&]<class Wide>() {
    const auto keep = [](Wide current, Wide next) { return !(next > current); };
    std::vector<Wide> totals(result.size());
    detail::select_and_scatter(widened<Wide>(x).data(), widened<Wide>(source).data(), windows,
                               totals.data(), keep, plus<Wide>);
    store<Wide>(totals, result);
  });
}

void argsort(const Array& x, ir::Sort sort, Array& result) {
  const int64_t length = x.shape().dim(-1);
  dispatch(kOrderedWideTypes, wide_dtype(x.dtype()), [&]<class Wide>() {
    std::vector<Wide> keys(length);
    for (int64_t first = 0; first < x.size(); first += length) {
      load<Wide>(x, first, keys);
      const std::span<int32_t> order = result.mutable_data<int32_t>().subspan(first, length);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [&](int32_t a, int32_t b) {
        return sort.descending ? sorts_before(keys[b], keys[a]) : sorts_before(keys[a], keys[b]);
      });
    }
  });
}

}  // namespace rillet::reference
