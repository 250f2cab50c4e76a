#include "core/shapes.h"

#include "core/check.h"

namespace rillet {

int64_t add_dims(int64_t a, int64_t b) {
  return is_known(a) && is_known(b) ? checked_add(a, b) : kUnknownDim;
}

int64_t multiply_dims(int64_t a, int64_t b) {
  return is_known(a) && is_known(b) ? checked_multiply(a, b) : kUnknownDim;
}

int64_t merge_dims(int64_t a, int64_t b, std::string_view what) {
  require(compatible(a, b), "{} differ: {} and {}", what, a, b);
  return is_known(a) ? a : b;
}

Shape merge_shapes(const Shape& a, const Shape& b, std::string_view what) {
  require(a.is_compatible_with(b), "{} differ: {} and {}", what, a, b);
  if (!a.has_rank()) return b;
  Shape result = a;
  for (int axis = 0; axis < b.rank(); ++axis) {
    if (is_known(b[axis])) result[axis] = b[axis];
  }
  return result;
}

Shape common_shape(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::unknown();
  Shape result = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) result[axis] = kUnknownDim;
  }
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown();
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = result[result.rank() - shorter.rank() + axis];
    const int64_t other = shorter[axis];
    if (other == 1) continue;
    require(size == 1 || compatible(size, other), "the shapes {} and {} do not broadcast", a, b);
    if (size == 1 || is_known(other)) size = other;
  }
  return result;
}

}  // namespace rillet
