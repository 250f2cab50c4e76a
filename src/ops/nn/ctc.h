// What the loss and the decoders of connectionist temporal classification share. Their first input
// holds logits[time, batch, classes], and their last the number of frames in each sequence.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "ops/support/common.h"

namespace rillet::ops::ctc {

inline constexpr double kLogZero = -std::numeric_limits<double>::infinity();

/// log(exp(a) + exp(b)).
double log_add(double a, double b);

/// Checks the first and the last input against each other, and gives the shape of the logits.
Shape logits_shape(const Inference& op);

/// The logits of one sequence of a batch.
class Frames {
 public:
  /// Throws if the sequence's length is negative or more than the logits hold.
  Frames(const Array& logits, const Array& lengths, int64_t sequence);

  int64_t size() const { return std::ssize(values_) / classes_; }
  int64_t classes() const { return classes_; }
  std::span<const double> operator[](int64_t time) const {
    return std::span(values_).subspan(time * classes_, classes_);
  }
  /// Turns the logits into the logarithms of probabilities.
  void normalize();

 private:
  int64_t classes_;
  std::vector<double> values_;
};

/// Writes `values` into a float32 or float64 array, from `offset` on.
void store(std::span<const double> values, Array& result, int64_t offset = 0);

}  // namespace rillet::ops::ctc
