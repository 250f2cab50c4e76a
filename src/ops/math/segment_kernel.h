// Reducing runs of rows on the host, for the segment ops whose result has as many rows as the ids
// call for.
#pragma once

#include <cstdint>

#include "core/array.h"

namespace rillet::ops {

enum class SegmentReduction : uint8_t { sum, mean, sqrt_n, product, maximum, minimum };

/// One more than the last id. Throws unless the ids are sorted and not negative.
int64_t count_sorted_segments(const Ints& ids);

/// Row `ids[i]` of `result` combines the rows `rows[i]` of `data`. The caller has checked that the
/// ids are sorted and that both lists are in range. An empty segment gives 0, or 1 for a product.
void reduce_sorted_segments(SegmentReduction reduction, const Array& data, const Ints& rows,
                            const Ints& ids, Array& result);

}  // namespace rillet::ops
