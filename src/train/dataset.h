// What a dataset is made of.
#pragma once

#include <functional>
#include <optional>

#include "rillet/dataset.h"

namespace rillet {

/// Computes an element. Passing these on, rather than elements, means that a shuffle's buffer holds
/// no decoded image, and that nothing is computed for what a shard or a resumed reader leaves out.
using LazyElement = std::function<NamedTensors()>;

/// Gives the next element of an epoch. From the end on, it gives null.
using ElementStream = std::function<LazyElement()>;

struct Dataset::Impl {
  std::optional<int64_t> size;
  std::function<ElementStream(const DatasetPosition& start)> open;
  /// How many transformations lie between it and its source.
  int depth = 0;
};

inline LazyElement ready(NamedTensors element) {
  return [element = std::move(element)] { return element; };
}

inline ElementStream skipping(int64_t count, ElementStream stream) {
  while (count-- > 0 && stream()) {
  }
  return stream;
}

}  // namespace rillet
