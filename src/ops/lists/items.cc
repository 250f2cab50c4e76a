#include "ops/lists/items.h"

#include "core/memory_budget.h"
#include "evaluator/evaluate.h"

namespace rillet::ops {

Array combine_arrays(ir::ScalarOp op, const Array& a, const Array& b) {
  ir::Builder builder;
  const ir::Value result = binary(op, builder.constant(a), builder.constant(b));
  return reference::evaluate(builder.finish({result}), {})[0];
}

Shape shape_of_items(std::span<const Array> items, Shape known) {
  for (const Array& item : items) {
    if (item.defined()) known = merge_shapes(known, item.shape(), "the shapes of the elements");
  }
  return known;
}

Array item_or_zeros(const Array& item, DType dtype, const Shape& shape) {
  if (item.defined()) return item;
  require(shape.is_fully_known(), "an element was never set, and its shape {} is not fully known",
          shape);
  return Array::zeros(dtype, shape);
}

Array stack_items(std::span<const Array> items, DType dtype, const Shape& known) {
  const Shape shape = shape_of_items(items, known);
  require(shape.is_fully_known(), "no element was set, and their shape {} is not fully known",
          shape);
  Array result(dtype, Shape{std::ssize(items)}.concat(shape));
  const int64_t size = shape.num_elements();
  for (int64_t i = 0; i < std::ssize(items); ++i) {
    copy_elements(item_or_zeros(items[i], dtype, shape), 0, result, i * size, size);
  }
  return result;
}

Items unstack_items(const Array& rows) {
  require(rows.rank() > 0, "a scalar has no rows, got {}", rows.type());
  const Shape shape = rows.shape().slice(1, rows.rank());
  Items items;
  resize_items(items, rows.shape()[0]);
  for (int64_t i = 0; i < std::ssize(items); ++i)
    items[i] = rows.view(i * shape.num_elements(), shape);
  return items;
}

std::pair<Array, Array> concat_items(std::span<const Array> items, DType dtype,
                                     const Shape& known_row) {
  Shape row = known_row;
  Ints lengths;
  int64_t total = 0;
  for (const Array& item : items) {
    require(item.rank() > 0, "scalar elements cannot be concatenated");
    row = merge_shapes(row, item.shape().slice(1, item.rank()), "the elements' later dimensions");
    total = checked_add(total, lengths.emplace_back(item.shape()[0]));
  }
  require(row.is_fully_known(), "there is no element, and the shape {} is not fully known", row);
  Array result(dtype, Shape{total}.concat(row));
  int64_t offset = 0;
  for (const Array& item : items) {
    copy_elements(item, 0, result, offset, item.size());
    offset += item.size();
  }
  return {result, Array::from_ints(DType::int64, lengths)};
}

Items split_items(const Array& joined, const Ints& lengths) {
  require(joined.rank() > 0, "a scalar cannot be split, got {}", joined.type());
  const Shape row = joined.shape().slice(1, joined.rank());
  Items items;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > joined.shape()[0] - start) break;
    items.push_back(joined.view(start * row.num_elements(), Shape{length}.concat(row)));
    start += length;
  }
  require(items.size() == lengths.size() && start == joined.shape()[0],
          "the lengths {} do not add up to the rows of {}", to_string(lengths), joined.type());
  return items;
}

void resize_items(Items& items, int64_t size) {
  constexpr int64_t kMostItems = int64_t{1} << 24;
  require(size >= 0 && size <= kMostItems, "the number of elements must be from 0 to {}, got {}",
          kMostItems, size);
  require_room(size, sizeof(Array));
  items.resize(size);
}

}  // namespace rillet::ops
