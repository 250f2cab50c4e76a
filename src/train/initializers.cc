#include "rillet/initializers.h"

#include <cmath>

#include "rillet/fills.h"
#include "rillet/random.h"

namespace rillet::initializers {
namespace {

using Variance = double (*)(const Shape& shape);

double fan(const Shape& shape, int axis) {
  const int64_t taps = shape.rank() < 2 ? 1 : shape.slice(0, shape.rank() - 2).num_elements();
  const int64_t size = shape.rank() < 2 ? shape.num_elements() : shape.dim(axis);
  return std::max(1.0, static_cast<double>(taps * size));
}

double glorot_variance(const Shape& shape) { return 2 / (fan(shape, -2) + fan(shape, -1)); }
double he_variance(const Shape& shape) { return 2 / fan(shape, -2); }

Initializer uniform_with(Variance variance) {
  return [variance](const Shape& shape, DType dtype) {
    const double limit = std::sqrt(3 * variance(shape));
    return random_uniform(shape, -limit, limit, {.dtype = dtype});
  };
}

Initializer normal_with(Variance variance) {
  return [variance](const Shape& shape, DType dtype) {
    constexpr double kTruncatedStddev = 0.8796256610342398;  // Of a standard normal cut at 2.
    return truncated_normal(shape, 0, std::sqrt(variance(shape)) / kTruncatedStddev,
                            {.dtype = dtype});
  };
}

}  // namespace

Initializer constant(double value) {
  return [value](const Shape& shape, DType dtype) { return alphas(shape, value, dtype); };
}

Initializer glorot_uniform() { return uniform_with(glorot_variance); }
Initializer glorot_normal() { return normal_with(glorot_variance); }
Initializer he_uniform() { return uniform_with(he_variance); }
Initializer he_normal() { return normal_with(he_variance); }

}  // namespace rillet::initializers
