// The rows of a ragged tensor: row i holds the values from splits[i] up to splits[i + 1].
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// The number of rows that an input of splits describes, which must be a vector.
int64_t rows_of_splits(const Inference& op, int input);
/// Throws unless the splits rise from 0 to `count`.
Ints checked_splits(const Array& splits, int64_t count);
/// The splits that stand for an axis of a dense shape, other than its first.
Ints uniform_splits(const Shape& shape, int axis);

// A ragged tensor is passed as its splits, outermost first, and then its values.

/// Checks the splits in the inputs before `values`, and returns the shape of that input.
const Shape& ragged_values_shape(const Inference& op, int values);
/// Those splits, each checked against what it divides.
std::vector<Ints> nested_splits(const Execution& op, int values);

}  // namespace rillet::ops
