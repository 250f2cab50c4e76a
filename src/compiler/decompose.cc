#include "compiler/decompose.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

namespace rillet::compiler {
namespace {

using ir::Value;

// filter[spatial..., in / groups, out] as [spatial..., out / groups, in].
Value swap_channels(Value filter, int64_t groups) {
  const int axes = filter.rank() - 2;
  const Shape spatial = filter.shape().slice(0, axes);
  const int64_t in = filter.dim(-2);
  const int64_t out = filter.dim(-1) / groups;
  Ints order(axes + 3);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axes], order[axes + 2]);
  const Value swapped = transpose(reshape(filter, spatial.concat({in, groups, out})), order);
  return reshape(swapped, spatial.concat({out, groups * in}));
}

// The taps that reach the input positions of one phase along one axis, last tap first.
struct PhaseTaps {
  int64_t start;
  int64_t step;
  ir::WindowDim window;
};

std::optional<PhaseTaps> taps_of_phase(const ir::WindowDim& forward, int64_t phase,
                                       int64_t gradient_size, int64_t phase_size) {
  const int64_t common = std::gcd(forward.stride, forward.dilation);
  const int64_t step = forward.stride / common;
  const int64_t dilation = forward.dilation / common;
  for (int64_t first = 0; first < std::min(forward.size, step); ++first) {
    const int64_t distance = phase + forward.pad_low - first * forward.dilation;
    if (distance % forward.stride != 0) continue;
    // Position q of the phase takes output q + lead through the first tap.
    const int64_t lead = distance / forward.stride;
    const int64_t further = (forward.size - 1 - first) / step;
    return PhaseTaps{first + further * step,
                     -step,
                     {.size = further + 1,
                      .dilation = dilation,
                      .pad_low = further * dilation - lead,
                      .pad_high = phase_size - gradient_size + lead}};
  }
  return std::nullopt;
}

struct PhasedGradient {
  Value gradient;
  Value filter;
  const ir::Convolution& geometry;
  const Shape& input_shape;
  const Convolver& convolve;

  // The result for the given phases of the first axes, and for all of the remaining axes.
  Value interleave(Ints phases) const {
    const auto axis = static_cast<int>(phases.size()) + 1;
    if (phases.size() == geometry.window.size()) return one_phase(phases);
    const int64_t count = std::min(geometry.window[axis - 1].stride, input_shape[axis]);
    std::vector<Value> parts;
    Shape shape;
    phases.push_back(0);
    for (; phases.back() < count; ++phases.back()) {
      const Value part = interleave(phases);
      shape = part.shape();
      const Shape spread = shape.slice(0, axis + 1).concat({1});
      parts.push_back(reshape(part, spread.concat(shape.slice(axis + 1, shape.rank()))));
    }
    shape[axis] *= count;
    return slice_axis(reshape(concat(parts, axis + 1), shape), axis, 0, input_shape[axis]);
  }

  Value one_phase(const Ints& phases) const {
    Shape shape = input_shape;
    for (size_t i = 0; i < phases.size(); ++i) {
      const auto axis = static_cast<int64_t>(i) + 1;
      shape[axis] = (shape[axis] - 1) / geometry.window[i].stride + 1;
    }
    ir::Convolution forward{{}, geometry.groups};
    Ints starts(filter.rank());
    Ints steps(filter.rank(), 1);
    Shape sizes = filter.shape();
    for (int i = 0; i < std::ssize(phases); ++i) {
      const auto taps =
          taps_of_phase(geometry.window[i], phases[i], gradient.dim(i + 1), shape[i + 1]);
      if (!taps) return gradient.builder().fill(gradient.dtype(), shape, 0);
      starts[i] = taps->start;
      steps[i] = taps->step;
      sizes[i] = taps->window.size;
      forward.window.push_back(taps->window);
    }
    const Value taps = slice(filter, starts, sizes, steps);
    return convolve(gradient, swap_channels(taps, geometry.groups), forward, shape);
  }
};

}  // namespace

Value pad_without_cutting(Value x, ir::Term filler, ir::Padding padding) {
  const auto cuts = [](const ir::PadDim& dim) { return dim.low < 0 || dim.high < 0; };
  if (std::none_of(padding.begin(), padding.end(), cuts)) return pad(x, filler, padding);
  Ints starts(x.rank());
  Shape kept = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    auto& [low, high, interior] = padding[axis];
    const int64_t pitch = interior + 1;
    const int64_t size = low + (kept[axis] - 1) * pitch + 1 + high;
    // Cutting into a gap drops one more element, and pads with the rest of the gap.
    const int64_t first = (std::max<int64_t>(-low, 0) + interior) / pitch;
    const int64_t last = (std::max<int64_t>(-high, 0) + interior) / pitch;
    starts[axis] = first;
    kept[axis] = std::max<int64_t>(kept[axis] - first - last, 0);
    low = kept[axis] > 0 ? low + first * pitch : size;
    high = kept[axis] > 0 ? high + last * pitch : 0;
  }
  return pad(slice(x, starts, kept), filler, padding);
}

Value reduce_by_runs(Value x, const ir::Reduction& reduction) {
  std::vector<Ints> runs(1);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (x.dim(axis) == 1) continue;
    if (std::binary_search(reduction.axes.begin(), reduction.axes.end(), axis)) {
      runs.back().push_back(axis);
    } else {
      runs.emplace_back();
    }
  }
  // Short rows, such as the groups of a group normalisation, fill no vectors, so they go last.
  constexpr int64_t kShortestRow = 32;
  int64_t row = 1;
  for (const int64_t axis : runs.front()) row *= x.dim(axis);
  if (row < kShortestRow) std::rotate(runs.begin(), runs.begin() + 1, runs.end());
  for (const Ints& run : runs) {
    if (!run.empty()) x = reduce(reduction.combiner, x, run, true);
  }
  return x;
}

Value input_gradient_by_phases(Value output_gradient, Value filter, const ir::Convolution& geometry,
                               const Shape& input_shape, const Convolver& convolve) {
  return PhasedGradient{output_gradient, filter, geometry, input_shape, convolve}.interleave({});
}

}  // namespace rillet::compiler
