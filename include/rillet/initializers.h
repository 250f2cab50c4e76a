// The first values of a layer's variables. The random ones follow `set_random_seed`.
#pragma once

#include <functional>

#include "rillet/tensor.h"

namespace rillet {

/// Makes a tensor of the given shape and dtype.
using Initializer = std::function<Tensor(const Shape& shape, DType dtype)>;

namespace initializers {

RILLET_API Initializer constant(double value);
inline Initializer zeros() { return constant(0); }
inline Initializer ones() { return constant(1); }
/// Given values, such as pretrained ones, which are converted to the dtype and broadcast.
RILLET_API Initializer constant(const Tensor& values);

RILLET_API Initializer uniform(double low = -0.05, double high = 0.05);
RILLET_API Initializer normal(double mean = 0, double stddev = 0.05);
/// The same, but values two or more standard deviations from the mean are drawn again.
RILLET_API Initializer truncated_normal(double mean = 0, double stddev = 0.05);

// A kernel's last two axes are its inputs and its outputs. Its fan-in and fan-out are those sizes
// times the sizes of the axes before them. These normal forms are truncated, as in Keras.

/// A variance of 2 / (fan-in + fan-out), which suits linear and tanh units.
RILLET_API Initializer glorot_uniform();
RILLET_API Initializer glorot_normal();
/// A variance of 2 / fan-in, which suits rectifiers.
RILLET_API Initializer he_uniform();
RILLET_API Initializer he_normal();

/// With all axes but the last as one, `gain` times a matrix whose rows or columns, whichever are
/// fewer, are orthonormal. It suits recurrent kernels.
RILLET_API Initializer orthogonal(double gain = 1);

}  // namespace initializers
}  // namespace rillet
