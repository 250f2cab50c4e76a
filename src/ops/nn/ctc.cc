#include "ops/nn/ctc.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dispatch.h"

namespace rillet::ops::ctc {

double log_add(double a, double b) {
  if (a == kLogZero || b == kLogZero) return a == kLogZero ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

Shape logits_shape(const Inference& op) {
  Shape shape = op.with_rank(0, 3);
  require(shape[2] != 0, "there must be at least one class, but the logits are {}", op.type(0));
  shape[1] = merge_dims(shape[1], op.with_rank(op.num_inputs() - 1, 1)[0],
                        "the batch sizes of inputs and sequence_length");
  return shape;
}

Frames::Frames(const Array& logits, const Array& lengths, int64_t sequence)
    : classes_(logits.shape()[2]) {
  const int64_t length = lengths.data<int32_t>()[sequence];
  require(length >= 0 && length <= logits.shape()[0],
          "sequence_length[{}] must be in [0, {}], got {}", sequence, logits.shape()[0], length);
  dispatch(kFloatTypes, logits.dtype(), [&]<class T>() {
    for (int64_t time = 0; time < length; ++time) {
      const auto row = logits.data<T>().subspan((time * lengths.size() + sequence) * classes_);
      values_.insert(values_.end(), row.begin(), row.begin() + classes_);
    }
  });
}

void Frames::normalize() {
  for (int64_t time = 0; time < size(); ++time) {
    const std::span row = std::span(values_).subspan(time * classes_, classes_);
    const double total = std::accumulate(row.begin(), row.end(), kLogZero, log_add);
    for (double& value : row) value -= total;
  }
}

void store(std::span<const double> values, Array& result, int64_t offset) {
  dispatch(kFloatTypes, result.dtype(), [&]<class T>() {
    std::copy(values.begin(), values.end(), result.mutable_data<T>().begin() + offset);
  });
}

}  // namespace rillet::ops::ctc
