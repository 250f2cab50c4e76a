#include "rillet/initializers.h"

#include <cmath>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/linalg.h"
#include "rillet/math.h"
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
    return uniform(-limit, limit)(shape, dtype);
  };
}

Initializer normal_with(Variance variance) {
  return [variance](const Shape& shape, DType dtype) {
    constexpr double kTruncatedStddev = 0.8796256610342398;  // Of a standard normal cut at 2.
    return truncated_normal(0, std::sqrt(variance(shape)) / kTruncatedStddev)(shape, dtype);
  };
}

void check_stddev(double stddev) {
  require(stddev >= 0, "a standard deviation cannot be negative, got {}", stddev);
}

}  // namespace

Initializer constant(double value) {
  return [value](const Shape& shape, DType dtype) { return alphas(shape, value, dtype); };
}

Initializer constant(const Tensor& values) {
  return [values](const Shape& shape, DType dtype) {
    return broadcast_to(cast(values, dtype), shape);
  };
}

Initializer uniform(double low, double high) {
  require(low <= high, "a uniform initialiser needs low <= high, got {} and {}", low, high);
  return [=](const Shape& shape, DType dtype) {
    return random_uniform(shape, low, high, {.dtype = dtype});
  };
}

Initializer normal(double mean, double stddev) {
  check_stddev(stddev);
  return [=](const Shape& shape, DType dtype) {
    return random_normal(shape, mean, stddev, {.dtype = dtype});
  };
}

Initializer truncated_normal(double mean, double stddev) {
  check_stddev(stddev);
  return [=](const Shape& shape, DType dtype) {
    return rillet::truncated_normal(shape, mean, stddev, {.dtype = dtype});
  };
}

Initializer glorot_uniform() { return uniform_with(glorot_variance); }
Initializer glorot_normal() { return normal_with(glorot_variance); }
Initializer he_uniform() { return uniform_with(he_variance); }
Initializer he_normal() { return normal_with(he_variance); }

Initializer orthogonal(double gain) {
  return [gain](const Shape& shape, DType dtype) {
    require(shape.rank() >= 2, "an orthogonal initialiser needs two axes or more, got {}", shape);
    const int64_t rows = shape.slice(0, shape.rank() - 1).num_elements();
    const int64_t columns = shape.dim(-1);
    const auto [q, r] = linalg::qr(random_normal({std::max(rows, columns), std::min(rows, columns)},
                                                 {.dtype = DType::float64}));
    // The factorisation favours some signs, and this makes all equally likely.
    const Tensor tall = gain * q * sign(matrix_diag_part(r));
    return cast(reshape(rows < columns ? transpose(tall) : tall, shape), dtype);
  };
}

}  // namespace rillet::initializers
