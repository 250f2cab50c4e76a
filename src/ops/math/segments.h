// What other families share with the segment ops.
#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// The shape rule for the inputs data, segment_ids and num_segments.
void unsorted_segments_shape(Inference& op);

}  // namespace rillet::ops
