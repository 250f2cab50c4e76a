#include "ops/op_samples.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "graph/attr_names.h"
#include "rillet/math.h"

namespace rillet::testing {
namespace {

std::vector<std::vector<OpSample> (*)()>& tables() {
  static std::vector<std::vector<OpSample> (*)()> all;
  return all;
}

// Starts again for each table, so that no table's values depend on another's.
std::mt19937& engine() {
  static std::mt19937 instance;
  return instance;
}

// One value from each of equal intervals, shuffled, so that none is close to another.
std::vector<double> spread(int64_t count, double low, double high) {
  std::vector<double> values(count);
  std::uniform_real_distribution<double> jitter(0.2, 0.4);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = low + (high - low) * (static_cast<double>(i) + jitter(engine())) /
                          static_cast<double>(count);
  }
  std::shuffle(values.begin(), values.end(), engine());
  return values;
}

Attrs own_attrs(const OpSample& row) {
  Attrs own;
  for (const auto& [name, value] : row.attrs) {
    if (may_have_attr(get_op(row.op), name)) own.set(name, value);
  }
  return own;
}

}  // namespace

SampleTable::SampleTable(std::vector<OpSample> (*make_samples)()) {
  tables().push_back(make_samples);
}

std::vector<OpSample> all_samples() {
  std::vector<OpSample> samples;
  for (const auto make_samples : tables()) {
    engine().seed(1);
    for (OpSample& row : make_samples()) {
      row.attrs = own_attrs(row);
      samples.push_back(std::move(row));
    }
  }
  return samples;
}

Tensor sample(const Shape& shape, double low, double high, DType dtype) {
  const auto part = [&] { return Tensor::of(spread(shape.num_elements(), low, high), shape); };
  const Tensor real_part = part();
  return cast(is_complex(dtype) ? complex(real_part, part()) : real_part, dtype);
}

Tensor ints(const std::vector<int32_t>& values) { return Tensor::of(values); }
Tensor ints(const std::vector<int32_t>& values, const Shape& shape) {
  return Tensor::of(values, shape);
}
Tensor integer(int32_t value) { return Tensor::scalar(value); }

}  // namespace rillet::testing
