// A sparse tensor is three dense ones: a matrix with the position of an entry in each row, a vector
// of the entries' values, and the shape. Ops take and give them in that order.
#pragma once

#include <span>

#include "ops/math/segment_kernel.h"
#include "ops/support/common.h"

namespace rillet::ops {

/// Rows of `rank` coordinates each.
struct Positions {
  Positions(int64_t count, int rank, Ints coordinates)
      : count(count), rank(rank), coordinates(std::move(coordinates)) {}
  explicit Positions(const Array& matrix);

  std::span<const int64_t> operator[](int64_t row) const {
    return {coordinates.data() + row * rank, static_cast<size_t>(rank)};
  }
  /// Only these rows, or only these columns.
  Positions rows(const Ints& numbers) const;
  Positions columns(const Ints& axes) const;
  void append(const Positions& other);
  Array to_array() const;

  /// Throws unless all lie within `shape`.
  void check_bounds(const Ints& shape) const;
  /// Throws unless they are in row-major order, without repeats.
  void check_order() const;
  /// Where each lies in a row-major array of `shape`. Throws if one is outside.
  Ints offsets(const Ints& shape) const;

  int64_t count;
  int rank;
  Ints coordinates;
};

/// The rows in row-major order, with equal ones numbered as one group.
struct Groups {
  explicit Groups(const Positions& positions);

  /// The rows, sorted stably.
  Ints order;
  /// The group of each element of `order`.
  Ints ids;
  /// One row of each group.
  Ints firsts;
};

struct SparseTensor {
  Positions positions;
  Array values;
  Ints shape;

  /// The entries with these numbers.
  SparseTensor entries(const Ints& numbers) const;
  /// One entry for each group.
  SparseTensor combined(const Groups& groups, SegmentReduction reduction) const;
  /// The same entries in row-major order.
  SparseTensor sorted() const { return entries(Groups(positions).order); }
};

/// The number of entries and the rank of a sparse tensor, as far as they are known.
struct SparseSizes {
  int64_t count = kUnknownDim;
  int64_t rank = kUnknownDim;
};

// The three tensors of a sparse one are `step` inputs or outputs apart.

/// Checks that the inputs fit each other.
SparseSizes sparse_sizes(const Inference& op, int first, int step = 1);
/// Outputs that the op lacks are skipped.
void set_sparse_shapes(Inference& op, const SparseSizes& sizes, int first = 0, int step = 1);
/// Throws if an entry lies outside the shape.
SparseTensor sparse_input(const Execution& op, int first, int step = 1);
void set_sparse_output(Execution& op, const SparseTensor& tensor, int first = 0, int step = 1);

}  // namespace rillet::ops
