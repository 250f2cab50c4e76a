#include "ops/sparse/row_splits.h"

#include <algorithm>

namespace rillet::ops {

int64_t rows_of_splits(const Inference& op, int input) {
  const int64_t length = op.with_rank(input, 1)[0];
  require(length != 0, "{} must not be empty", op.input_name(input));
  return is_known(length) ? length - 1 : length;
}

Ints checked_splits(const Array& splits, int64_t count) {
  Ints values = splits.to_ints();
  require(!values.empty(), "row splits must not be empty");
  require(values.front() == 0 && values.back() == count,
          "row splits must run from 0 to {}, got from {} to {}", count, values.front(),
          values.back());
  require(std::is_sorted(values.begin(), values.end()), "row splits must not decrease");
  return values;
}

Ints uniform_splits(const Shape& shape, int axis) {
  Ints splits(shape.slice(0, axis).num_elements() + 1);
  for (size_t i = 1; i < splits.size(); ++i) splits[i] = splits[i - 1] + shape[axis];
  return splits;
}

std::vector<Ints> nested_splits(const Execution& op, int values) {
  std::vector<Ints> nested;
  for (int i = 0; i < values; ++i) {
    nested.push_back(checked_splits(op.input(i), op.shape(i + 1)[0] - (i + 1 < values ? 1 : 0)));
  }
  return nested;
}

const Shape& ragged_values_shape(const Inference& op, int values) {
  for (int i = 0; i < values; ++i) rows_of_splits(op, i);
  return op.with_min_rank(values, 1);
}

}  // namespace rillet::ops
