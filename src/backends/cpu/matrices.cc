#include "backends/cpu/matrices.h"

#include <algorithm>

#include "compiler/decompose.h"

namespace rillet::cpu {
namespace {

using compiler::Extent;
using compiler::IndexMap;
using compiler::ShapedView;
using ir::Value;

ShapedView shaped_view(Value x) { return compiler::shaped_view_of(x.builder().module(), x.id()); }

}  // namespace

bool Matrices::cover_base() const {
  IndexMap all = batch;
  all.append(lines);
  all.append(depth);
  return all.size() == base.size() && all.is_permutation();
}

Matrices matrices_of(Value x, bool depth_is_last) {
  const ShapedView view = shaped_view(x);
  const int last = x.rank() - 1;
  return {.base = {x.builder(), view.base},
          .offset = view.offset,
          .batch = view.join(0, last - 1),
          .lines = view.axes[depth_is_last ? last - 1 : last],
          .depth = view.axes[depth_is_last ? last : last - 1]};
}

Matrices groups_of(Value x, int64_t groups) {
  const Shape leading = x.shape().slice(0, x.rank() - 1);
  const ShapedView view = shaped_view(reshape(x, leading.concat({groups, x.dim(-1) / groups})));
  const int axes = leading.rank();
  return {.base = {x.builder(), view.base},
          .offset = view.offset,
          .batch = view.axes[axes],
          .lines = view.axes[axes + 1],
          .depth = view.join(0, axes)};
}

Value padded(Value x, const ir::Window& window, ir::Term filler) {
  ir::Padding padding(1);
  for (const ir::WindowDim& dim : window) padding.push_back({dim.pad_low, dim.pad_high});
  padding.emplace_back();
  return compiler::pad_without_cutting(x, filler, padding);
}

Matrices windows_of(Value x, const ir::Convolution& geometry, const Shape& output) {
  const int channels = x.rank() - 1;
  x = reshape(x,
              x.shape().slice(0, channels).concat({geometry.groups, x.dim(-1) / geometry.groups}));

  ShapedView view = shaped_view(x);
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

Value with_channels(Value x, int64_t channels) {
  const Shape repeated = x.shape().concat({channels / x.dim(-1)});
  Shape shape = x.shape();
  shape[x.rank() - 1] = channels;
  return reshape(broadcast_to(reshape(x, x.shape().concat({1})), repeated), shape);
}

}  // namespace rillet::cpu
