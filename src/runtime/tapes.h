#pragma once

#include "rillet/operation.h"

namespace rillet {

/// Whether a tape on this thread would see an op that is applied now.
bool is_recording();

/// Whether such a tape watches the tensor, which is not a variable.
bool is_watched(const Tensor& tensor);

/// Adds the operation to those tapes that watch one of its inputs.
void record_on_tapes(const Operation& operation);

}  // namespace rillet
