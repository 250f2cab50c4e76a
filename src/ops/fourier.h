// What the Fourier ops share with the audio ops and with rillet/signal.h.
#pragma once

#include "ops/common.h"

namespace rillet::ops {

/// The first `length / 2 + 1` frequencies of the last axis of a real `x`, cut or padded to
/// `length`.
ir::Value real_transform(ir::Value x, int64_t length);

/// Cuts the last axes of `x` to the int32 `sizes`, whose number is known, or pads them with zeros.
Tensor resize_last_axes(const Tensor& x, const Tensor& sizes);

/// A float64 vector.
Array periodic_hann(int64_t length);

}  // namespace rillet::ops
