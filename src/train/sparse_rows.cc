#include "train/sparse_rows.h"

#include "rillet/array.h"
#include "rillet/math.h"

namespace rillet {

Gradient merge_repeated_rows(const Gradient& gradient) {
  if (!gradient.is_sparse()) return gradient;
  const Tensor places = unique(gradient.indices()).indices;
  const Tensor count = dim_of(places, 0);
  // The entries that are left over add zeros to row 0.
  return Gradient::sparse(maximum(segment_max(gradient.indices(), places, count), 0),
                          segment_sum(gradient.values(), places, count), gradient.dense_shape());
}

}  // namespace rillet
