// The first values of a layer's variables. The random ones follow `set_random_seed`.
#pragma once

#include <functional>

#include "rillet/tensor.h"

namespace rillet {

/// Makes a tensor of the given shape and dtype.
using Initializer = std::function<Tensor(const Shape& shape, DType dtype)>;

/// A kernel's last two axes are its inputs and its outputs. Its fan-in and fan-out are those sizes
/// times the sizes of the axes before them. The normal forms are truncated, as in Keras.
namespace initializers {

RILLET_API Initializer constant(double value);
inline Initializer zeros() { return constant(0); }
inline Initializer ones() { return constant(1); }

/// A variance of 2 / (fan-in + fan-out), which suits linear and tanh units.
RILLET_API Initializer glorot_uniform();
RILLET_API Initializer glorot_normal();
/// A variance of 2 / fan-in, which suits rectifiers.
RILLET_API Initializer he_uniform();
RILLET_API Initializer he_normal();

}  // namespace initializers
}  // namespace rillet
