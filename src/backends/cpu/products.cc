#include "backends/cpu/products.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/contraction.h"
#include "backends/cpu/fusion/program.h"
#include "backends/cpu/narrow/rounding.h"
#include "backends/cpu/windows.h"
#include "backends/cpu/winograd/convolution.h"

namespace rillet::cpu {
namespace {

using ir::Value;

bool varies(const Matrices& x) {
  return x.base.instruction().variability == ir::Variability::varying;
}

// Whether a fusion can take the inner products with its lines, which one use would not pay to pack.
bool is_read_once(const Matrices& x) {
  return varies(x) && x.depth.is_dense() && x.depth.size() <= kLongestFusionRow;
}

Value swap_last_axes(Value x, bool swap) { return swap ? move_axis(x, -1, -2) : x; }

}  // namespace

const MatrixUnit* Products::unit_for(Value a, Value b, int64_t depth, int64_t columns) const {
  const bool may_round =
      precision_ == Precision::bfloat16 || (holds_bfloat16(a) && holds_bfloat16(b));
  const bool pays = depth >= kTileSide && columns >= kTileSide;
  return a.dtype() == DType::float32 && may_round && pays ? find_matrix_unit(UnitOperands::bfloat16)
                                                          : nullptr;
}

Value Products::dot(Value a, Value b, ir::Dot layout, const Shape& shape) const {
  Matrices left = matrices_of(a, !layout.transpose_a);
  Matrices right = matrices_of(b, layout.transpose_b);
  const int64_t depth = left.depth.size();
  if (depth == 1) {  // A sum starts from 0, and so is never -0.
    return swap_last_axes(a, layout.transpose_a) * swap_last_axes(b, layout.transpose_b) + 0;
  }
  const bool is_row = left.lines.size() == 1;
  const MatrixUnit* unit =
      is_row && varies(right) ? nullptr : unit_for(a, b, depth, right.lines.size());
  if (unit == nullptr || !holds_bfloat16(b)) {
    if (const std::optional<NarrowWeights> narrow = as_narrow_weights(b, layout.transpose_b))
      return reshape(contract(std::move(left), *narrow, right.lines.size(), threads_), shape);
  }
  const bool is_column = right.lines.size() == 1;
  if ((is_row && is_column) || (is_row && is_read_once(right)) ||
      (is_column && is_read_once(left))) {
    const Value terms =
        swap_last_axes(a, layout.transpose_a) * swap_last_axes(b, !layout.transpose_b);
    return reshape(reduce(ir::ScalarOp::add, terms, {-1}), shape);
  }
  // The kernel's vectors lie along the columns, so it needs more than one.
  if (is_column && (!varies(left) || left.lines.is_dense())) std::swap(left, right);
  return reshape(
      contract("dot", std::move(left), std::move(right), BatchOrder::stacked, threads_, unit),
      shape);
}

Value Products::summed_dots(Value a, Value b, ir::Dot layout, const Shape& shape) const {
  Matrices left = matrices_of(a, !layout.transpose_a);
  Matrices right = matrices_of(b, layout.transpose_b);
  for (Matrices* operand : {&left, &right}) {
    operand->batch.append(operand->depth);
    operand->depth = std::exchange(operand->batch, {});
  }
  const MatrixUnit* unit = unit_for(a, b, left.depth.size(), right.lines.size());
  return reshape(
      contract("dot", std::move(left), std::move(right), BatchOrder::stacked, threads_, unit),
      shape);
}

Value Products::convolution(Value x, Value filter, const ir::Convolution& geometry,
                            const Shape& shape) const {
  if (is_depthwise(x, geometry)) {
    return depthwise(with_channels(x, shape.dim(-1)), filter, geometry.window, shape, threads_);
  }
  const MatrixUnit* unit =
      unit_for(x, filter, filter.size() / shape.dim(-1), shape.dim(-1) / geometry.groups);
  for (const WinogradTile tile : {WinogradTile::four, WinogradTile::two}) {
    const bool is_allowed = unit == nullptr && (tile == WinogradTile::two || winograd_);
    if (is_allowed && winograd_pays(tile, filter, geometry, shape)) {
      return winograd_convolution(tile, x, filter, geometry.window, shape, threads_);
    }
  }
  return reshape(
      contract("convolution", windows_of(padded(x, geometry.window, 0.0), geometry, shape),
               groups_of(filter, geometry.groups), BatchOrder::side_by_side, threads_, unit),
      shape);
}

Value Products::filter_gradient(Value x, Value gradient, const ir::Convolution& geometry,
                                const Shape& shape) const {
  if (is_depthwise(x, geometry)) {
    x = with_channels(x, gradient.dim(-1));
    return reshape(depthwise_filter_gradient(x, gradient, geometry.window, threads_), shape);
  }
  const int64_t filters = gradient.dim(-1);
  const MatrixUnit* unit =
      unit_for(x, gradient, gradient.size() / filters, filters / geometry.groups);
  // With any tile, a tap's gradient would take on errors from pixels that the tap never met.
  if (unit == nullptr && winograd_ &&
      winograd_pays_for_filter_gradient(x.type(), geometry, gradient.shape())) {
    const Value taps = winograd_filter_gradient(x, gradient, geometry.window, threads_);
    return reshape(taps, shape);
  }
  Matrices windows = windows_of(padded(x, geometry.window, 0.0), geometry, gradient.shape());
  std::swap(windows.lines, windows.depth);
  return reshape(
      contract("filter gradient", std::move(windows), groups_of(gradient, geometry.groups),
               BatchOrder::side_by_side, threads_, unit),
      shape);
}

}  // namespace rillet::cpu
