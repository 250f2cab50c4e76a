#include "numerics/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>
#include <vector>

#include "core/check.h"

namespace rillet::numerics {
namespace {

/// Eigen's mixed-radix transform spends p operations on each element for each prime factor p.
/// Beyond this, the three longer transforms of Bluestein's algorithm cost less.
constexpr int64_t kLargestRadix = 31;
/// Eigen counts in `int`, and Bluestein's algorithm pads to up to four times the length.
constexpr int64_t kLongest = int64_t{1} << 28;

bool has_only_small_factors(int64_t n) {
  for (int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

}  // namespace

// Bluestein's algorithm writes jk as (j^2 + k^2 - (k - j)^2) / 2, which turns a transform of any
// length into a convolution with a chirp, and that can be padded to a power of two.
class FourierTransform::Impl {
 public:
  explicit Impl(int64_t length) : length_(length) {
    engine_.SetFlag(Eigen::FFT<double>::HalfSpectrum);
    if (!has_only_small_factors(length)) prepare_chirp();
  }

  void forward(std::span<const Complex> input, std::span<Complex> output) {
    if (length_ == 1) {
      output[0] = input[0];
    } else if (chirp_.empty()) {
      engine_.fwd(output.data(), input.data(), length_);
    } else {
      convolve_with_chirp(input, output);
    }
  }

  void forward(std::span<const double> input, std::span<Complex> output) {
    if (length_ > 1 && chirp_.empty()) return engine_.fwd(output.data(), input.data(), length_);
    widened_.assign(input.begin(), input.end());
    forward(widened_, output);
  }

 private:
  void prepare_chirp() {
    const size_t padded = std::bit_ceil(static_cast<size_t>((2 * length_) - 1));
    signal_.resize(padded);
    spectrum_.resize(padded);
    chirp_spectrum_.resize(padded);
    for (int64_t k = 0; k < length_; ++k) {
      const auto half_turns = static_cast<double>(k * k % (2 * length_));
      chirp_.push_back(
          std::polar(1.0, -std::numbers::pi * half_turns / static_cast<double>(length_)));
      signal_[k] = signal_[(padded - k) % padded] = std::conj(chirp_[k]);
    }
    engine_.fwd(chirp_spectrum_.data(), signal_.data(), std::ssize(signal_));
  }

  void convolve_with_chirp(std::span<const Complex> input, std::span<Complex> output) {
    const auto end = std::transform(input.begin(), input.end(), chirp_.begin(), signal_.begin(),
                                    std::multiplies());
    std::fill(end, signal_.end(), 0);
    engine_.fwd(spectrum_.data(), signal_.data(), std::ssize(signal_));
    for (size_t k = 0; k < spectrum_.size(); ++k) spectrum_[k] *= chirp_spectrum_[k];
    engine_.inv(signal_.data(), spectrum_.data(), std::ssize(signal_));
    std::transform(chirp_.begin(), chirp_.end(), signal_.begin(), output.begin(),
                   std::multiplies());
  }

  int64_t length_;
  Eigen::FFT<double> engine_;
  std::vector<Complex> chirp_;
  std::vector<Complex> chirp_spectrum_;
  std::vector<Complex> widened_;
  std::vector<Complex> signal_;
  std::vector<Complex> spectrum_;
};

FourierTransform::FourierTransform(int64_t length) {
  require(length > 0 && length <= kLongest, "a Fourier transform needs 1 to {} points, got {}",
          kLongest, length);
  impl_ = std::make_unique<Impl>(length);
}

FourierTransform::~FourierTransform() = default;

void FourierTransform::forward(std::span<const Complex> input, std::span<Complex> output) {
  impl_->forward(input, output);
}

void FourierTransform::forward(std::span<const double> input, std::span<Complex> output) {
  impl_->forward(input, output);
}

void FourierTransform::inverse(std::span<Complex> input, std::span<Complex> output) {
  // The inverse is the forward transform with the frequencies negated.
  std::reverse(input.begin() + 1, input.end());
  forward(input, output);
  for (Complex& element : output) element /= static_cast<double>(output.size());
}

}  // namespace rillet::numerics
