// How values steer branches and loops.
#pragma once

#include "ir/builder.h"

namespace rillet {

/// A scalar is true unless it is zero or the empty string, and anything else unless it is empty.
inline bool is_true(const Array& value) {
  if (value.rank() > 0) return value.size() > 0;
  if (value.dtype() == DType::string) return !value.item<std::string>().empty();
  return value.to_double() != 0;
}

/// The same in a module.
inline ir::Value is_true(ir::Value x) {
  if (x.rank() > 0) return x.builder().scalar(DType::boolean, x.size() > 0 ? 1 : 0);
  return x.dtype() == DType::boolean ? x : not_equal(x, x.builder().fill(x.dtype(), {}, 0));
}

/// A bool or an index picks a branch. An index out of range picks the last.
inline int chosen_branch(const Array& selector, int64_t branches) {
  const int64_t index = selector.to_int();
  return static_cast<int>(index >= 0 && index < branches ? index : branches - 1);
}

}  // namespace rillet
