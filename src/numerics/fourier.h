// Discrete Fourier transforms of any length, in O(n log n).
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <span>

namespace rillet::numerics {

/// The tables and scratch memory for one length, for one thread.
class FourierTransform {
 public:
  using Complex = std::complex<double>;

  /// `length` is positive. Inputs and outputs have that many elements, and do not overlap.
  explicit FourierTransform(int64_t length);
  ~FourierTransform();

  void forward(std::span<const Complex> input, std::span<Complex> output);
  /// Twice as quick, but only the first `length / 2 + 1` outputs are sure to be set.
  void forward(std::span<const double> input, std::span<Complex> output);
  /// Includes the factor `1 / length`. `input` is used as scratch memory.
  void inverse(std::span<Complex> input, std::span<Complex> output);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace rillet::numerics
