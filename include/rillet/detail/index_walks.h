// The index loops that rillet/reference.h and the reference back end share. Not for direct use.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "rillet/shape.h"

namespace rillet::reference::detail {

/// Steps `index` to the next one in row-major order. After the last, it is all zeros again.
/// Axes of `shape` beyond the length of `index` are ignored.
inline bool advance(std::vector<int64_t>& index, const Shape& shape) {
  for (int64_t axis = std::ssize(index) - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Where the elements of an index space lie in memory.
struct Placement {
  int64_t first = 0;
  std::vector<int64_t> strides;

  /// Missing trailing coordinates count as 0.
  int64_t offset(const std::vector<int64_t>& index) const {
    int64_t result = first;
    for (size_t axis = 0; axis < index.size(); ++axis) result += index[axis] * strides[axis];
    return result;
  }
};

/// Row-major, except that an axis of size 1 has stride 0, so that it repeats in a larger space.
RILLET_API Placement dense(const Shape& shape);

/// Calls `body(offset in a, offset in b)` for every index of `space`, in row-major order.
template <class Body>
void for_each_offset(const Shape& space, const Placement& a, const Placement& b, Body body) {
  if (space.num_elements() == 0) return;
  const int last = space.rank() - 1;
  const int64_t length = last < 0 ? 1 : space[last];
  const int64_t a_step = last < 0 ? 0 : a.strides[last];
  const int64_t b_step = last < 0 ? 0 : b.strides[last];
  std::vector<int64_t> row(last < 0 ? 0 : last);
  do {
    const int64_t a_row = a.offset(row);
    const int64_t b_row = b.offset(row);
    for (int64_t i = 0; i < length; ++i) body(a_row + (i * a_step), b_row + (i * b_step));
  } while (advance(row, space));
}

/// Windows that slide over an array. Tap t of window p along an axis is the input position
/// `p * stride + t * dilation - pad_low`.
struct Windows {
  struct Axis {
    int64_t size;
    int64_t stride;
    int64_t dilation;
    int64_t pad_low;
  };

  Shape input;
  /// How many windows there are along each axis.
  Shape output;
  std::vector<Axis> axes;
};

/// A tap that falls inside the input, as row-major offsets.
struct Tap {
  int64_t in_input;
  int64_t in_window;
};

/// Calls `body(window's offset in the output, its taps)` for every window, in row-major order.
RILLET_API void for_each_window(const Windows& windows,
                                const std::function<void(int64_t, std::span<const Tap>)>& body);

/// Folds `x` into `totals`, whose shape `kept` has size 1 along the reduced axes.
template <class T, class Total, class Combine>
void reduce(const T* x, const Shape& shape, Total* totals, const Shape& kept, Combine combine) {
  for_each_offset(shape, dense(shape), dense(kept),
                  [&](int64_t from, int64_t to) { totals[to] = combine(totals[to], x[from]); });
}

/// Folds each window of `x` into its element of `totals`.
template <class T, class Total, class Combine>
void reduce_window(const T* x, const Windows& windows, Total* totals, Combine combine) {
  for_each_window(windows, [&](int64_t window, std::span<const Tap> taps) {
    for (const Tap& tap : taps) totals[window] = combine(totals[window], x[tap.in_input]);
  });
}

/// Folds each element of `source` into `totals`, at the element of `x` that its window selects.
template <class T, class Total, class Keep, class Combine>
void select_and_scatter(const T* x, const Total* source, const Windows& windows, Total* totals,
                        Keep keep, Combine combine) {
  for_each_window(windows, [&](int64_t window, std::span<const Tap> taps) {
    if (taps.empty()) return;
    int64_t selected = taps.front().in_input;
    for (const Tap& tap : taps.subspan(1)) {
      if (!keep(x[selected], x[tap.in_input])) selected = tap.in_input;
    }
    totals[selected] = combine(totals[selected], source[window]);
  });
}

}  // namespace rillet::reference::detail
