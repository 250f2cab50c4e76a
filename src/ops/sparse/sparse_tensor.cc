#include "ops/sparse/sparse_tensor.h"

#include <algorithm>
#include <numeric>

#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

bool precedes(std::span<const int64_t> a, std::span<const int64_t> b) {
  return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
}

std::string text_of(std::span<const int64_t> position) {
  return to_string(Ints(position.begin(), position.end()));
}

}  // namespace

Positions::Positions(const Array& matrix)
    : Positions(matrix.shape()[0], Shape::unknown(matrix.shape()[1]).rank(), matrix.to_ints()) {}

Positions Positions::rows(const Ints& numbers) const {
  Positions result(std::ssize(numbers), rank, {});
  for (const int64_t number : numbers) {
    const std::span<const int64_t> row = (*this)[number];
    result.coordinates.insert(result.coordinates.end(), row.begin(), row.end());
  }
  return result;
}

Positions Positions::columns(const Ints& axes) const {
  Positions result(count, static_cast<int>(axes.size()), {});
  for (int64_t row = 0; row < count; ++row) {
    for (const int64_t axis : axes) result.coordinates.push_back((*this)[row][axis]);
  }
  return result;
}

void Positions::append(const Positions& other) {
  count += other.count;
  coordinates.insert(coordinates.end(), other.coordinates.begin(), other.coordinates.end());
}

Array Positions::to_array() const {
  return Array::from_ints(DType::int64, coordinates, {count, rank});
}

void Positions::check_bounds(const Ints& shape) const {
  for (int64_t row = 0; row < count; ++row) {
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t index = (*this)[row][axis];
      if (index >= 0 && index < shape[axis]) continue;
      fail("indices[{}] = {} lies outside the shape {}", row, text_of((*this)[row]),
           to_string(shape));
    }
  }
}

void Positions::check_order() const {
  for (int64_t row = 1; row < count; ++row) {
    if (precedes((*this)[row - 1], (*this)[row])) continue;
    fail("indices must be sorted and distinct, but indices[{}] = {} follows {}", row,
         text_of((*this)[row]), text_of((*this)[row - 1]));
  }
}

Ints Positions::offsets(const Ints& shape) const {
  check_bounds(shape);
  Ints result(count);
  for (int64_t row = 0; row < count; ++row) {
    for (int axis = 0; axis < rank; ++axis) {
      result[row] = checked_add(checked_multiply(result[row], shape[axis]), (*this)[row][axis]);
    }
  }
  return result;
}

Groups::Groups(const Positions& positions) : order(positions.count) {
  const auto is_before = [&](int64_t a, int64_t b) { return precedes(positions[a], positions[b]); };
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), is_before);
  for (const int64_t row : order) {
    if (firsts.empty() || is_before(firsts.back(), row)) firsts.push_back(row);
    ids.push_back(std::ssize(firsts) - 1);
  }
}

SparseTensor SparseTensor::entries(const Ints& numbers) const {
  return {positions.rows(numbers), take_rows(values, numbers), shape};
}

SparseTensor SparseTensor::combined(const Groups& groups, SegmentReduction reduction) const {
  Array results(values.dtype(), {std::ssize(groups.firsts)});
  reduce_sorted_segments(reduction, values, groups.order, groups.ids, results);
  return {positions.rows(groups.firsts), results, shape};
}

SparseSizes sparse_sizes(const Inference& op, int first, int step) {
  const Shape indices = op.with_rank(first, 2);
  return {.count = merge_dims(indices[0], op.with_rank(first + step, 1)[0],
                              "the numbers of indices and of values"),
          .rank = merge_dims(indices[1], op.with_rank(first + 2 * step, 1)[0],
                             "the lengths of an index and of the shape")};
}

void set_sparse_shapes(Inference& op, const SparseSizes& sizes, int first, int step) {
  op.set_shape(first, {sizes.count, sizes.rank});
  op.set_shape(first + step, {sizes.count});
  if (first + 2 * step < op.num_outputs()) op.set_shape(first + 2 * step, {sizes.rank});
}

SparseTensor sparse_input(const Execution& op, int first, int step) {
  SparseTensor tensor = {Positions(op.input(first)), op.input(first + step),
                         op.input(first + 2 * step).to_ints()};
  require(
      std::all_of(tensor.shape.begin(), tensor.shape.end(), [](int64_t size) { return size >= 0; }),
      "a shape cannot be negative, got {}", to_string(tensor.shape));
  tensor.positions.check_bounds(tensor.shape);
  return tensor;
}

void set_sparse_output(Execution& op, const SparseTensor& tensor, int first, int step) {
  op.set_output(first, tensor.positions.to_array());
  op.set_output(first + step, tensor.values);
  if (first + 2 * step < op.num_outputs()) set_int_output(op, first + 2 * step, tensor.shape);
}

}  // namespace rillet::ops
