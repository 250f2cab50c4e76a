#include "core/overlap.h"

#include <algorithm>

namespace rillet {

int64_t copy_overlap(const Array& from, const Ints& from_corner, Array& to, const Ints& to_corner) {
  const int rank = to.rank();
  Ints corner;
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t end =
        std::min(from_corner[axis] + from.shape()[axis], to_corner[axis] + to.shape()[axis]);
    corner.push_back(std::max(from_corner[axis], to_corner[axis]));
    shape.push_back(std::max<int64_t>(end - corner.back(), 0));
  }
  const Ints from_strides = row_major_strides(from.shape());
  const Ints to_strides = row_major_strides(to.shape());
  const int64_t count = shape.num_elements();
  const int64_t row = rank == 0 ? 1 : shape[rank - 1];
  for (int64_t first = 0; first < count; first += row) {
    int64_t from_offset = 0;
    int64_t to_offset = 0;
    for (int64_t axis = rank - 1, rest = first; axis >= 0; rest /= shape[axis--]) {
      const int64_t position = corner[axis] + rest % shape[axis];
      from_offset += (position - from_corner[axis]) * from_strides[axis];
      to_offset += (position - to_corner[axis]) * to_strides[axis];
    }
    copy_elements(from, from_offset, to, to_offset, row);
  }
  return count;
}

}  // namespace rillet
