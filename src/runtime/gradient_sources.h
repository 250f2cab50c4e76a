// The tensors that a gradient can be taken for.
#pragma once

#include <utility>

#include "rillet/tensor.h"

namespace rillet {

/// Equal for handles to the same tensor. A constant node counts as the value that it holds, and
/// every handle to a variable as that variable.
using TensorKey = std::pair<const void*, int>;
TensorKey key_of(const Tensor& tensor);

/// Whether a gradient can flow through a tensor of this dtype.
bool has_gradients(DType dtype);

/// Zeros in the form of a gradient of `x`: for a variable's handle, shaped as its value.
/// They are dead if `x` is.
Tensor zero_gradient(const Tensor& x);

}  // namespace rillet
