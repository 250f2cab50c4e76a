// What the Fourier ops share with the audio ops.
#pragma once

#include "functions/signal.h"
#include "ops/support/common.h"

namespace rillet::ops {

/// The first `length / 2 + 1` frequencies of the last axis of a real `x`, cut or padded to
/// `length`.
ir::Value real_transform(ir::Value x, int64_t length);

}  // namespace rillet::ops
