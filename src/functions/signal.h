// What rillet/signal.h shares with the Fourier and audio ops.
#pragma once

#include "core/array.h"
#include "rillet/tensor.h"

namespace rillet {

/// Cuts the last axes of `x` to the int32 `sizes`, whose number is known, or pads them with zeros.
Tensor resize_last_axes(const Tensor& x, const Tensor& sizes);

/// A float64 vector.
Array periodic_hann(int64_t length);

}  // namespace rillet
