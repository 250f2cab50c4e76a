#include "ops/sparse/feature_columns.h"

#include <algorithm>
#include <numeric>

namespace rillet::ops {
namespace {

Array splits_of(Ints counts, DType dtype) {
  counts.insert(counts.begin(), 0);
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return Array::from_ints(dtype, counts);
}

}  // namespace

FeatureColumn::FeatureColumn(const std::vector<formats::Example>& examples, bool batched,
                             std::string key, DType dtype, bool has_steps)
    : batched_(batched), key_(std::move(key)), dtype_(dtype), has_steps_(has_steps) {
  for (int64_t example = 0; example < std::ssize(examples); ++example) {
    std::vector<Array> steps;
    if (!has_steps) {
      steps = {examples[example].feature(key_)};
    } else if (auto list = examples[example].feature_list(key_)) {
      steps = std::move(*list);
    } else {
      examples_without_list_.push_back(example);
    }
    step_counts_.push_back(std::ssize(steps));
    for (int64_t step = 0; step < std::ssize(steps); ++step) {
      require(!steps[step].defined() || steps[step].dtype() == dtype,
              "the feature '{}' must be {}, but in example {} it is {}", key_, dtype, example,
              steps[step].dtype());
      cells_.push_back({example, step, std::move(steps[step])});
    }
  }
}

std::array<Array, 3> FeatureColumn::sparse() const {
  Shape shape = batch_shape();
  if (has_steps_) shape.push_back(most_steps());
  shape.push_back(most_values());
  Ints indices;
  for (const Cell& cell : cells_) {
    for (int64_t i = 0; i < cell.values.size(); ++i) {
      if (batched_) indices.push_back(cell.example);
      if (has_steps_) indices.push_back(cell.step);
      indices.push_back(i);
    }
  }
  const Array all = values();
  return {Array::from_ints(DType::int64, indices, {all.size(), shape.rank()}), all,
          Array::from_ints(DType::int64, shape.to_vector())};
}

Array FeatureColumn::dense(const Shape& shape, const Array& fallback) const {
  if (!shape.is_fully_known()) return padded(shape.slice(1, shape.rank()), fallback);
  require(fallback.size() == 0 || fallback.shape() == shape,
          "the default of the feature '{}' must have the shape {}, got {}", key_, shape,
          fallback.shape());
  Array result(dtype_, batch_shape().concat(shape));
  for (const Cell& cell : cells_) {
    if (cell.values.defined()) expect_fills(cell, shape);
    require(cell.values.defined() || fallback.size() > 0,
            "the feature '{}' has no default, and example {} lacks it", key_, cell.example);
    const Array& source = cell.values.defined() ? cell.values : fallback;
    copy_elements(source, 0, result, cell.example * source.size(), source.size());
  }
  return result;
}

Array FeatureColumn::padded(const Shape& row, const Array& padding) const {
  require(padding.size() == 1, "the feature '{}' must be padded with one value, got {}", key_,
          padding.type());
  const int64_t row_size = row.num_elements();
  require(row_size > 0, "the rows of the feature '{}' cannot have the shape {}", key_, row);
  const int64_t width = most_values();
  Array result(dtype_, batch_shape().concat({width / row_size}).concat(row));
  for (const Cell& cell : cells_) {
    const int64_t count = cell.values.size();
    require(count % row_size == 0,
            "the feature '{}' has rows of shape {}, but example {} holds {} values", key_, row,
            cell.example, count);
    if (count > 0) copy_elements(cell.values, 0, result, cell.example * width, count);
    for (int64_t i = count; i < width; ++i) {
      copy_elements(padding, 0, result, cell.example * width + i, 1);
    }
  }
  return result;
}

Array FeatureColumn::dense_steps(const Shape& shape, bool may_be_absent) const {
  require(may_be_absent || examples_without_list_.empty(),
          "the feature list '{}' is required, but the examples {} lack it", key_,
          to_string(examples_without_list_));
  const int64_t steps = most_steps();
  Array result = Array::zeros(dtype_, batch_shape().concat({steps}).concat(shape));
  for (const Cell& cell : cells_) {
    expect_fills(cell, shape);
    const int64_t count = cell.values.size();
    if (count > 0) {
      copy_elements(cell.values, 0, result, (cell.example * steps + cell.step) * count, count);
    }
  }
  return result;
}

Array FeatureColumn::step_counts() const {
  return Array::from_ints(DType::int64, step_counts_, batch_shape());
}

Array FeatureColumn::values() const {
  int64_t total = 0;
  for (const Cell& cell : cells_) total += cell.values.size();
  Array result(dtype_, {total});
  int64_t offset = 0;
  for (const Cell& cell : cells_) {
    if (cell.values.defined()) copy_elements(cell.values, 0, result, offset, cell.values.size());
    offset += cell.values.size();
  }
  return result;
}

Array FeatureColumn::value_splits(DType dtype) const {
  Ints counts;
  for (const Cell& cell : cells_) counts.push_back(cell.values.size());
  return splits_of(std::move(counts), dtype);
}

Array FeatureColumn::step_splits(DType dtype) const { return splits_of(step_counts_, dtype); }

Shape FeatureColumn::batch_shape() const {
  return batched_ ? Shape{std::ssize(step_counts_)} : Shape();
}

int64_t FeatureColumn::most_steps() const {
  return step_counts_.empty() ? 0 : *std::max_element(step_counts_.begin(), step_counts_.end());
}

int64_t FeatureColumn::most_values() const {
  int64_t most = 0;
  for (const Cell& cell : cells_) most = std::max(most, cell.values.size());
  return most;
}

void FeatureColumn::expect_fills(const Cell& cell, const Shape& shape) const {
  require(cell.values.size() == shape.num_elements(),
          "the feature '{}' has the shape {}, but example {} holds {} values", key_, shape,
          cell.example, cell.values.size());
}

}  // namespace rillet::ops
