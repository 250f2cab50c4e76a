// The layout of TensorFlow's dense tables, which its checkpoints hold bucket by bucket.
#pragma once

#include <utility>

#include "core/array.h"

namespace rillet::ops {

struct DenseLayout {
  Array empty_key;
  int64_t initial_buckets = 0;
  double max_load_factor = 0;
};

/// Puts rows of keys and of values in the buckets where TensorFlow will look for them. Both results
/// are matrices with a row for each bucket.
std::pair<Array, Array> to_dense_buckets(const Array& keys, const Array& values,
                                         const DenseLayout& layout);

}  // namespace rillet::ops
