// The table that registry_test.cc walks. Every op with a shape rule or a gradient needs a row.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rillet/attr.h"
#include "rillet/function.h"

namespace rillet::testing {

/// One valid use of an op. Its shape rule is checked against the run, with full, partly known and
/// unknown shapes. Its gradient is checked against finite differences, to second order.
struct OpSample {
  std::string op;
  /// Use float64 wherever the op allows it, and stay away from kinks and ties.
  std::vector<Tensor> inputs = {};
  /// Those that the op does not have are left out, so that the rows of a family can share them.
  Attrs attrs = {};
  /// The inputs to differentiate. By default, all that are floating or complex.
  std::optional<std::vector<int>> wrt = {};
  /// Less than 2 only where TensorFlow has no second derivative either.
  int order = 2;
  /// Used in place of calling the op, if its inputs must be made by other ops.
  Function::Body body = {};
  /// Further ops that `body` or its gradients use.
  std::vector<std::string> also_covers = {};
};

/// A file of samples announces itself with one of these at namespace scope.
class SampleTable {
 public:
  explicit SampleTable(std::vector<OpSample> (*make_samples)());
};

std::vector<OpSample> all_samples();

/// Seeded, distinct values in [low, high), of a floating or complex dtype.
Tensor sample(const Shape& shape, double low = -1, double high = 1, DType dtype = DType::float64);
/// An int32 vector, or a tensor of the given shape.
Tensor ints(const std::vector<int32_t>& values);
Tensor ints(const std::vector<int32_t>& values, const Shape& shape);
/// An int32 scalar.
Tensor integer(int32_t value);

}  // namespace rillet::testing
