// One feature of a batch of examples, gathered into dense, sparse or ragged tensors.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/array.h"
#include "formats/data/example.h"

namespace rillet::ops {

/// The values of one key, in a cell for each example, or for each step of each example.
class FeatureColumn {
 public:
  /// Without `batched` there is one example, and results have no axis for it.
  FeatureColumn(const std::vector<formats::Example>& examples, bool batched, std::string key,
                DType dtype, bool has_steps);

  /// The indices, values and dense shape.
  std::array<Array, 3> sparse() const;

  /// For a plain feature. An absent one takes `fallback`, or is an error if that is empty. If the
  /// first size of `shape` is unknown, the values are padded with `fallback` instead.
  Array dense(const Shape& shape, const Array& fallback) const;
  /// For a feature list, padded with zeros to the most steps.
  Array dense_steps(const Shape& shape, bool may_be_absent) const;
  Array step_counts() const;

  Array values() const;
  /// Where each cell starts among the values.
  Array value_splits(DType dtype) const;
  /// Where each example starts among the cells.
  Array step_splits(DType dtype) const;

 private:
  struct Cell {
    int64_t example = 0;
    int64_t step = 0;
    Array values;  // Undefined if the feature is absent.
  };

  Shape batch_shape() const;
  int64_t most_steps() const;
  int64_t most_values() const;
  Array padded(const Shape& row, const Array& padding) const;
  void expect_fills(const Cell& cell, const Shape& shape) const;

  bool batched_;
  std::string key_;
  DType dtype_;
  bool has_steps_;
  std::vector<Cell> cells_;
  Ints step_counts_;  // For each example.
  Ints examples_without_list_;
};

}  // namespace rillet::ops
