#include "rillet/detail/index_walks.h"

#include <algorithm>

#include "evaluator/primitives.h"

namespace rillet::reference {
namespace detail {

Placement dense(const Shape& shape) {
  Placement result{.strides = Ints(shape.rank())};
  int64_t stride = shape.num_elements() == 0 ? 0 : 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1) result.strides[axis] = stride;
    stride *= shape[axis];
  }
  return result;
}

void for_each_window(const Windows& windows,
                     const std::function<void(int64_t, std::span<const Tap>)>& body) {
  const int64_t count = windows.output.num_elements();
  Ints position(windows.output.rank());
  std::vector<Tap> taps;
  std::vector<Tap> outer_taps;
  for (int64_t window = 0; window < count; ++window) {
    // The taps over the first axes are extended by one axis at a time.
    taps.assign(windows.input.num_elements() == 0 ? 0 : 1, Tap{});
    for (int axis = 0; axis < windows.input.rank(); ++axis) {
      const auto [size, stride, dilation, pad_low] = windows.axes[axis];
      const int64_t length = windows.input[axis];
      const int64_t origin = (position[axis] * stride) - pad_low;
      const auto [first, last] = steps_inside(origin, dilation, size, length);
      taps.swap(outer_taps);
      taps.clear();
      for (const Tap& outer : outer_taps) {
        for (int64_t t = first; t < last; ++t) {
          // A pooling window may have more taps than int64 counts, but only kernels use the offset.
          const uint64_t in_window = (static_cast<uint64_t>(outer.in_window) * size) + t;
          taps.push_back({.in_input = (outer.in_input * length) + origin + (t * dilation),
                          .in_window = static_cast<int64_t>(in_window)});
        }
      }
    }
    body(window, taps);
    advance(position, windows.output);
  }
}

}  // namespace detail

std::pair<int64_t, int64_t> steps_inside(int64_t origin, int64_t step, int64_t count,
                                         int64_t length) {
  const auto steps_below = [&](int64_t bound) {
    return origin >= bound ? 0 : std::min(count, ((bound - 1 - origin) / step) + 1);
  };
  return {steps_below(0), steps_below(length)};
}

detail::Windows windows_between(Shape input, Shape output, const ir::Window& window) {
  detail::Windows result{.input = std::move(input), .output = std::move(output)};
  for (const ir::WindowDim& dim : window) {
    result.axes.push_back({dim.size, dim.stride, dim.dilation, dim.pad_low});
  }
  return result;
}

}  // namespace rillet::reference
