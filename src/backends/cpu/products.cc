#include "backends/cpu/products.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/contraction.h"
#include "backends/cpu/fusion/program.h"
#include "backends/cpu/windows.h"
#include "backends/cpu/winograd/convolution.h"
#include "compiler/decompose.h"

namespace rillet::cpu {
namespace {

using compiler::Extent;
using compiler::IndexMap;
using compiler::ShapedView;
using ir::Value;

ShapedView view_of(Value x) { return compiler::shaped_view_of(x.builder().module(), x.id()); }

// The last two axes of x, of which the depth is the last or the one before.
Matrices matrices_of(Value x, bool depth_is_last) {
  const ShapedView view = view_of(x);
  const int last = x.rank() - 1;
  return {.base = {x.builder(), view.base},
          .offset = view.offset,
          .batch = view.join(0, last - 1),
          .lines = view.axes[depth_is_last ? last - 1 : last],
          .depth = view.axes[depth_is_last ? last : last - 1]};
}

// x[..., groups * n] as one matrix for each group, whose lines are its n channels.
Matrices groups_of(Value x, int64_t groups) {
  const Shape leading = x.shape().slice(0, x.rank() - 1);
  const ShapedView view = view_of(reshape(x, leading.concat({groups, x.dim(-1) / groups})));
  const int axes = leading.rank();
  return {.base = {x.builder(), view.base},
          .offset = view.offset,
          .batch = view.axes[axes],
          .lines = view.axes[axes + 1],
          .depth = view.join(0, axes)};
}

// The windows of x as one matrix for each group: a line for each output pixel, and along the depth
// the taps and their channels. Only the padding is ever copied.
Matrices windows_of(Value x, const ir::Convolution& geometry, const Shape& output) {
  ir::Padding padding(1);
  for (const ir::WindowDim& dim : geometry.window) padding.push_back({dim.pad_low, dim.pad_high});
  padding.emplace_back();
  x = compiler::pad_without_cutting(x, 0.0, padding);
  const int channels = x.rank() - 1;
  x = reshape(x,
              x.shape().slice(0, channels).concat({geometry.groups, x.dim(-1) / geometry.groups}));

  ShapedView view = view_of(x);
  const auto is_linear = [](const IndexMap& map) { return map.is_linear(); };
  if (!std::all_of(view.axes.begin(), view.axes.end(), is_linear)) {
    view = compiler::stored_shaped_view(x.builder().module(), x.id());
  }
  Matrices windows{{x.builder(), view.base}, view.offset, view.axes[channels], view.axes[0], {}};
  for (int axis = 1; axis < channels; ++axis) {
    const ir::WindowDim& dim = geometry.window[axis - 1];
    const int64_t stride = view.axes[axis].innermost().stride;
    if (output[axis] > 1) windows.lines.append(Extent{output[axis], dim.stride * stride});
    if (dim.size > 1) windows.depth.append(Extent{dim.size, dim.dilation * stride});
  }
  windows.depth.append(view.axes[channels + 1]);
  return windows;
}

bool is_depthwise(Value x, const ir::Convolution& geometry) {
  return geometry.groups > 1 && geometry.groups == x.dim(-1);
}

// Repeats each channel, so that a depthwise convolution has one input for each output.
Value with_channels(Value x, int64_t channels) {
  const Shape repeated = x.shape().concat({channels / x.dim(-1)});
  Shape shape = x.shape();
  shape[x.rank() - 1] = channels;
  return reshape(broadcast_to(reshape(x, x.shape().concat({1})), repeated), shape);
}

bool varies(const Matrices& x) {
  return x.base.instruction().variability == ir::Variability::varying;
}

// Whether a fusion can take the inner products with its lines, which one use would not pay to pack.
bool is_read_once(const Matrices& x) {
  return varies(x) && x.depth.is_dense() && x.depth.size() <= kLongestFusionRow;
}

Value swap_last_axes(Value x, bool swap) { return swap ? move_axis(x, -1, -2) : x; }

}  // namespace

Value Products::dot(Value a, Value b, ir::Dot layout, const Shape& shape) const {
  Matrices left = matrices_of(a, !layout.transpose_a);
  Matrices right = matrices_of(b, layout.transpose_b);
  const int64_t depth = left.depth.size();
  if (depth == 1) {  // A sum starts from 0, and so is never -0.
    return swap_last_axes(a, layout.transpose_a) * swap_last_axes(b, layout.transpose_b) + 0;
  }
  const bool is_row = left.lines.size() == 1;
  const bool is_column = right.lines.size() == 1;
  if ((is_row && is_column) || (is_row && is_read_once(right)) || (is_column && is_read_once(left))) {
    const Value terms =
        swap_last_axes(a, layout.transpose_a) * swap_last_axes(b, !layout.transpose_b);
    return reshape(reduce(ir::ScalarOp::add, terms, {-1}), shape);
  }
  // The kernel's vectors lie along the columns, so it needs more than one.
  if (is_column && (!varies(left) || left.lines.is_dense())) std::swap(left, right);
  return reshape(contract("dot", std::move(left), std::move(right), BatchOrder::stacked, threads_),
                 shape);
}

Value Products::summed_dots(Value a, Value b, ir::Dot layout, const Shape& shape) const {
  Matrices left = matrices_of(a, !layout.transpose_a);
  Matrices right = matrices_of(b, layout.transpose_b);
  for (Matrices* operand : {&left, &right}) {
    operand->batch.append(operand->depth);
    operand->depth = std::exchange(operand->batch, {});
  }
  return reshape(contract("dot", std::move(left), std::move(right), BatchOrder::stacked, threads_),
                 shape);
}

Value Products::convolution(Value x, Value filter, const ir::Convolution& geometry,
                            const Shape& shape) const {
  if (is_depthwise(x, geometry)) {
    return depthwise(with_channels(x, shape.dim(-1)), filter, geometry.window, shape, threads_);
  }
  for (const WinogradTile tile : {WinogradTile::four, WinogradTile::two}) {
    const bool is_allowed = tile == WinogradTile::two || winograd_;
    if (is_allowed && winograd_pays(tile, filter, geometry, shape)) {
      return winograd_convolution(tile, x, filter, geometry.window, shape, threads_);
    }
  }
  return reshape(contract("convolution", windows_of(x, geometry, shape),
                          groups_of(filter, geometry.groups), BatchOrder::side_by_side, threads_),
                 shape);
}

Value Products::filter_gradient(Value x, Value gradient, const ir::Convolution& geometry,
                                const Shape& shape) const {
  if (is_depthwise(x, geometry)) {
    x = with_channels(x, gradient.dim(-1));
    return reshape(depthwise_filter_gradient(x, gradient, geometry.window, threads_), shape);
  }
  // With any tile, a tap's gradient would take on errors from pixels that the tap never met.
  if (winograd_ && winograd_pays_for_filter_gradient(x.type(), geometry, gradient.shape())) {
    const Value taps = winograd_filter_gradient(x, gradient, geometry.window, threads_);
    return reshape(taps, shape);
  }
  Matrices windows = windows_of(x, geometry, gradient.shape());
  std::swap(windows.lines, windows.depth);
  return reshape(contract("filter gradient", std::move(windows),
                          groups_of(gradient, geometry.groups), BatchOrder::side_by_side, threads_),
                 shape);
}

}  // namespace rillet::cpu
