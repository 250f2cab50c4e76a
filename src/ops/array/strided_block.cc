#include "ops/array/strided_block.h"

#include <algorithm>

#include "rillet/detail/index_walks.h"

namespace rillet::ops {
namespace {

bool moves(const BlockAxis& axis) { return axis.moving_start.defined(); }

Shape sizes_of(const Block& block) {
  Shape sizes;
  for (const BlockAxis& axis : block) sizes.push_back(axis.size);
  return sizes;
}

ir::Value start_of(ir::Builder& builder, const BlockAxis& axis) {
  return moves(axis) ? axis.moving_start : builder.constant(Array::scalar(axis.start));
}

/// The block's indices along one axis, as a vector.
ir::Value indices_along(ir::Builder& builder, const BlockAxis& axis) {
  const ir::Value start = start_of(builder, axis);
  if (axis.size == 1) return ir::reshape(start, {1});
  return builder.iota(DType::int64, {axis.size}) * builder.constant(Array::scalar(axis.stride)) +
         start;
}

}  // namespace

ir::Value read_block(ir::Value x, const Block& block) {
  Block fixed = block;
  // Gathering comes first: it leaves less for the slice to copy.
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!moves(block[axis])) continue;
    x = ir::gather(x, indices_along(x.builder(), block[axis]), axis);
    fixed[axis] = {.size = block[axis].size};
  }
  Ints starts;
  Ints strides;
  for (const BlockAxis& axis : fixed) {
    starts.push_back(axis.start);
    strides.push_back(axis.stride);
  }
  return ir::slice(x, starts, sizes_of(block), strides);
}

Array read_block(const Array& x, const Block& block) {
  Array result(x.dtype(), sizes_of(block));
  reference::detail::Placement from{.strides = row_major_strides(x.shape())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    from.first += block[axis].start * from.strides[axis];
    from.strides[axis] *= block[axis].size > 1 ? block[axis].stride : 0;
  }
  // The last axes, as far as their elements are neighbours, are copied at once.
  int cut = x.rank();
  int64_t run = 1;
  while (cut > 0 && (from.strides[cut - 1] == run || block[cut - 1].size == 1))
    run *= block[--cut].size;
  if (result.size() == 0) return result;
  reference::detail::for_each_offset(
      result.shape().slice(0, cut), from, reference::detail::dense(result.shape()),
      [&](int64_t source, int64_t target) { copy_elements(x, source, result, target, run); });
  return result;
}

ir::Value write_block(ir::Value x, const Block& block, ir::Value update) {
  const Shape shape = x.shape();
  const Shape sizes = sizes_of(block);
  if (update.size() == 0) return x;
  const auto is_whole = [&](int axis) {
    return sizes[axis] == shape[axis] && block[axis].stride == 1;
  };
  // The last axes, as far as the block takes them whole, are written as rows.
  int cut = shape.rank();
  while (cut > 0 && is_whole(cut - 1)) --cut;
  if (cut == 0) return ir::reshape(update, shape);
  int first = 0;
  while (is_whole(first)) ++first;
  if (first == cut - 1 && block[first].stride == 1)
    return dynamic_update(x, ir::reshape(update, sizes), start_of(x.builder(), block[first]),
                          first);

  ir::Value rows = indices_along(x.builder(), block[0]);
  for (int axis = 1; axis < cut; ++axis) {
    const ir::Value outer = rows * x.builder().constant(Array::scalar(shape[axis]));
    rows = ir::reshape(outer, {rows.size(), 1}) + indices_along(x.builder(), block[axis]);
  }
  const int64_t row = shape.slice(cut, shape.rank()).num_elements();
  const ir::Value written =
      ir::scatter(ir::ScalarOp::select, ir::reshape(x, {x.size() / row, row}),
                  ir::reshape(rows, {rows.size()}), ir::reshape(update, {rows.size(), row}));
  return ir::reshape(written, shape);
}

ir::Value embed_block(const Shape& shape, const Block& block, ir::Value update) {
  if (update.size() == 0 || std::any_of(block.begin(), block.end(), moves)) {
    return write_block(update.builder().fill(update.dtype(), shape, 0), block, update);
  }
  Ints reversed;
  ir::Padding padding;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const BlockAxis& along = block[axis];
    const int64_t stride = along.size == 1 ? 1 : along.stride;
    const int64_t last = along.start + (along.size - 1) * stride;
    if (stride < 0) reversed.push_back(axis);
    padding.push_back({.low = std::min(along.start, last),
                       .high = shape[axis] - 1 - std::max(along.start, last),
                       .interior = std::abs(stride) - 1});
  }
  return ir::pad(ir::reverse(ir::reshape(update, sizes_of(block)), reversed), 0.0, padding);
}

}  // namespace rillet::ops
