// Reductions over sliding windows, and their gradient, select_and_scatter.
#include <algorithm>

#include "ops/support/common.h"
#include "ops/xla/indexing.h"
#include "ops/xla/layout.h"
#include "ops/xla/reductions.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::xla {
namespace {

struct WindowAxis {
  Size size;
  Size stride;
  Size dilation;
  Padding padding;

  /// Along a padded axis of this length.
  Size count(const Size& length) const {
    return larger((length - (size - 1) * dilation - 1) / stride + 1, 0);
  }
  bool is_trivial() const { return size.is(1) && stride.is(1); }
};
using Window = std::vector<WindowAxis>;

// `list` gives the numbers for each axis, or for the padding two.
Window make_window(int64_t rank,
                   const std::function<Sizes(std::string_view, int64_t, int64_t)>& list) {
  const Sizes sizes = list("window_dimensions", rank, 1);
  const Sizes strides = list("window_strides", rank, 1);
  const Sizes spreads = list("base_dilations", rank, 1);
  const Sizes dilations = list("window_dilations", rank, 1);
  const Sizes edges = list("padding", 2 * rank, 0);
  Window window;
  for (int64_t i = 0; i < rank; ++i) {
    for (const Size& size : {sizes[i], strides[i], dilations[i]})
      require(size.known().value_or(1) > 0,
              "a window's sizes, strides and dilations must be positive");
    window.push_back(
        {sizes[i], strides[i], dilations[i], {edges[2 * i], edges[2 * i + 1], spreads[i] - 1}});
  }
  return window;
}

Window window_of(const Site& site) {
  return make_window(site.input(0).rank(),
                     [&](std::string_view name, int64_t count, int64_t usual) {
                       return as_sizes(site.ints(name, count, usual));
                     });
}

Tensor padded_for(const Window& window, const Tensor& x, const Tensor& filler) {
  require(x.rank() == std::ssize(window), "the operands' ranks differ");
  std::vector<Padding> padding;
  for (const WindowAxis& axis : window) padding.push_back(axis.padding);
  return padded(x, filler, padding);
}

Tensors slice_all(const Tensors& tensors, int64_t axis, const Size& start, const Size& count,
                  const Size& stride) {
  Tensors parts;
  for (const Tensor& x : tensors) parts.push_back(sliced(x, axis, start, count, stride));
  return parts;
}

// Windows of 1, 2, 4... elements each come from two of the last size, and some of them make up the
// wanted one. So a window as long as the axis takes only a logarithm of steps.
Tensors slide_along(int64_t axis, const WindowAxis& window, Tensors blocks,
                    const Combine& combine) {
  const Size count = window.count(size_along(blocks[0], axis));
  const int64_t size = window.size.known().value();
  Tensors total;
  for (int64_t block = 1, done = 0;; block *= 2) {
    if ((size & block) != 0) {
      const Tensors part = slice_all(blocks, axis, done * window.dilation, count, window.stride);
      total = total.empty() ? part : combine(total, part);
      done += block;
    }
    if (done == size) return total;
    const Size shift = block * window.dilation;
    const Size length = larger(size_along(blocks[0], axis) - shift, 0);
    blocks =
        combine(slice_all(blocks, axis, 0, length, 1), slice_all(blocks, axis, shift, length, 1));
  }
}

// The last axis goes first, which keeps the order of a window's elements.
Tensors slide(const Window& window, Tensors tensors, const Combine& combine) {
  for (int64_t axis = std::ssize(window) - 1; axis >= 0; --axis) {
    if (!window[axis].is_trivial()) tensors = slide_along(axis, window[axis], tensors, combine);
  }
  return tensors;
}

// For windows whose sizes are not known yet: gathers each, and reduces it.
Tensors reduce_gathered(const Window& window, Tensors tensors, const Tensors& initial,
                        const Body& body) {
  Ints taps;
  for (const WindowAxis& along : window) {
    const int64_t axis = std::ssize(taps) + (&along - window.data());
    if (along.is_trivial()) continue;
    const Tensor index =
        positions(along.count(size_along(tensors[0], axis)), 0, 2) * along.stride.tensor() +
        positions(along.size, 1, 2) * along.dilation.tensor();
    for (Tensor& x : tensors) x = gather(x, index, {.axis = axis});
    taps.push_back(axis + 1);
  }
  return reduce_axes(tensors, initial, taps, body);
}

// The attributes of TensorFlow's pooling, if the window is one over the middle of a batch of
// images.
std::optional<Attrs> pooling_attrs(const Window& window, const Tensor& x) {
  if (x.rank() != 4 || !is_floating(x.dtype()) || !window[0].is_trivial() ||
      !window[3].is_trivial())
    return {};
  Ints sizes;
  Ints strides;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const WindowAxis& along = window[axis];
    if (!along.size.known() || !along.stride.known() || !along.dilation.is(1) ||
        along.count(size_along(x, static_cast<int64_t>(axis))).is(0)) {
      return {};
    }
    sizes.push_back(along.size.known().value_or(1));
    strides.push_back(along.stride.known().value_or(1));
  }
  return Attrs{{"ksize", sizes}, {"strides", strides}, {"padding", "VALID"}};
}

// For a padded input. Undefined if no op of TensorFlow's does this.
Tensor pooled(const Window& window, const Tensor& x, Combiner combiner) {
  const std::optional<Attrs> attrs = pooling_attrs(window, x);
  if (attrs && combiner == Combiner::maximum) return call("MaxPool", {x}, *attrs);
  if (!attrs || combiner != Combiner::add) return {};
  const Tensor filter =
      ones(as_vector({window[1].size, window[2].size, size_along(x, 3), 1}), x.dtype());
  return call("DepthwiseConv2dNative", {x, filter},
              {{"strides", *attrs->find("strides")}, {"padding", "VALID"}});
}

// JAX writes a running sum or product as a window that is as long as its axis. Undefined for
// others.
Tensor accumulated(const Window& window, const Tensor& x, const Tensor& initial,
                   Combiner combiner) {
  const Array* start = constant_value(initial);
  const bool sums = combiner == Combiner::add;
  if ((!sums && combiner != Combiner::multiply) || start == nullptr ||
      !identical(*start, Array::number(x.dtype(), sums ? 0 : 1))) {
    return {};
  }
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.is_trivial() && axis.padding.low.is(0) && axis.padding.high.is(0) &&
           axis.padding.interior.is(0);
  };
  if (std::ranges::count_if(window, is_plain) + 1 != std::ssize(window)) return {};
  const int64_t axis = std::ranges::find_if_not(window, is_plain) - window.begin();
  const auto& [size, stride, dilation, padding] = window[axis];
  const int64_t length = x.shape()[axis];
  const bool is_reversed = padding.low.is(0);
  if (!size.is(length) || !stride.is(1) || !dilation.is(1) || !padding.interior.is(0) ||
      !(is_reversed ? padding.high : padding.low).is(length - 1) ||
      !(is_reversed || padding.high.is(0))) {
    return {};
  }
  return call(sums ? "Cumsum" : "Cumprod", {x, axis}, {{"reverse", is_reversed}});
}

Tensors reduce_windows(const Site& site, size_t count, const Window& window, const Body& body) {
  require(count > 0, "there is nothing to reduce");
  Tensors tensors = body.promoted(site.input_range(0, count));
  const Tensors initial = body.promoted(site.input_range(count, count));
  const Combiner combiner = body.combiner();
  if (const Tensor sums = accumulated(window, tensors[0], initial[0], combiner); sums.defined())
    return {sums};
  for (size_t i = 0; i < count; ++i) tensors[i] = padded_for(window, tensors[i], initial[i]);
  if (const Tensor pools = pooled(window, tensors[0], combiner); pools.defined())
    return body(initial, {pools});
  if (std::ranges::all_of(window,
                          [](const WindowAxis& axis) { return axis.size.known().has_value(); }))
    return body(initial, slide(window, tensors, body));
  return reduce_gathered(window, tensors, initial, body);
}

Tensors import_dynamic_reduce_window(const Site& site) {
  constexpr size_t kLists = 5;
  require(site.inputs.size() > kLists, "an operand is missing");
  size_t next = site.inputs.size() - kLists;
  const Window window =
      make_window(site.input(0).rank(), [&](std::string_view name, int64_t count, int64_t) {
        Sizes sizes = elements_of(site.input(next++));
        require(std::ssize(sizes) == count, "{} must hold {} numbers", name, count);
        return sizes;
      });
  return reduce_windows(site, (site.inputs.size() - kLists) / 2, window, Body(site));
}

// Undefined unless this is the gradient of max pooling.
Tensor scatter_to_maxima(const Site& site, const Window& window, const Body& select,
                         const Body& scatter) {
  const Tensor& x = site.input(0);
  if (select.spelling() != "GE(0,1)" || scatter.combiner() != Combiner::add ||
      !is_floating(x.dtype()))
    return {};
  const Tensor wide = padded_for(window, x, to_tensor(Array::number(x.dtype(), -HUGE_VAL)));
  const std::optional<Attrs> attrs = pooling_attrs(window, wide);
  if (!attrs) return {};
  const Tensor sums =
      call("MaxPoolGrad", {wide, call("MaxPool", {wide}, *attrs), site.input(1)}, *attrs);
  std::vector<Padding> cuts;
  for (const WindowAxis& axis : window)
    cuts.push_back({0 - axis.padding.low, 0 - axis.padding.high});
  return site.input(2) + padded(sums, zeros({}, x.dtype()), cuts);
}

Tensor import_select_and_scatter(const Site& site) {
  const Window window = window_of(site);
  const Body select(site, 0);
  const Body scatter(site, 1);
  if (Tensor sums = scatter_to_maxima(site, window, select, scatter); sums.defined()) return sums;

  // Each element comes with its number, which is -1 for padding.
  const auto choose = [&](const Tensors& a, const Tensors& b) -> Tensors {
    const Tensor keeps = b[1] < 0 || (a[1] >= 0 && select({a[0]}, {b[0]})[0]);
    return {where(keeps, a[0], b[0]), where(keeps, a[1], b[1])};
  };
  const Sizes sizes = sizes_of(site.input(0));
  const Tensor numbers = reshaped(range(product(sizes).tensor()), sizes);
  const Tensor chosen = slide(window,
                              {padded_for(window, site.input(0), zeros({}, site.input(0).dtype())),
                               padded_for(window, numbers, Tensor::scalar(int64_t{-1}))},
                              choose)[1];
  const Size count = product(sizes_of(chosen));
  const Tensors given = scatter.promoted({site.input(2), site.input(1)});
  const Tensors sums =
      scatter_rows({broadcast(given[0], {product(sizes), 1})}, reshaped(chosen, {count, 1}),
                   {reshaped(given[1], {count, 1, 1})}, scatter, false);
  return reshaped(sums[0], sizes);
}

}  // namespace

void add_window_rules(Rules& rules) {
  rules.add("reduce_window", [](const Site& site) {
    return reduce_windows(site, site.inputs.size() / 2, window_of(site), Body(site, 0));
  });
  rules.add("stablehlo.dynamic_reduce_window", import_dynamic_reduce_window);
  rules.add("select_and_scatter", import_select_and_scatter);
}

}  // namespace rillet::xla
