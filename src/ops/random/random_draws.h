// Random numbers one at a time, for the ops that reject draws and so need an unknown amount.
// Each function uses the bits as TensorFlow does, so that a seed gives the same results.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "core/array.h"

namespace rillet::ops {

/// Box and Muller's transform takes the logarithm of a uniform draw, which is kept above this.
inline constexpr double kLeastUniform = 1e-7;

class RandomDraws {
 public:
  /// `stream` starts with the values of a `RandomStream`'s key and counter.
  explicit RandomDraws(std::span<const Array> stream, uint64_t skipped_blocks = 0);

  /// In [0, 1), for float or double.
  template <class T>
  T uniform() {
    constexpr uint64_t kSteps = uint64_t{1} << (std::numeric_limits<T>::digits - 1);
    uint64_t bits = word();
    if constexpr (std::is_same_v<T, double>) bits = bits << 32 | word();
    return static_cast<T>(bits & (kSteps - 1)) / kSteps;
  }

  /// In [0, limit), for uint32_t or uint64_t. The limit must be positive.
  template <class T>
  T below(T limit) {
    // Leaving out the least values leaves a multiple of the limit.
    const T least = std::has_single_bit(limit) ? 0 : ~T{0} % limit + 1;
    while (true) {
      T bits = word();
      if constexpr (std::is_same_v<T, uint64_t>) bits |= T{word()} << 32;
      if (bits >= least) return bits % limit;
    }
  }

  /// Two standard normal numbers, by Box and Muller's transform.
  template <class T>
  std::array<T, 2> normal_pair() {
    const T radius = std::sqrt(-2 * std::log(std::max<T>(uniform<T>(), kLeastUniform)));
    const T angle = 2 * std::numbers::pi_v<T> * uniform<T>();
    return {std::sin(angle) * radius, std::cos(angle) * radius};
  }

 private:
  uint32_t word();

  std::array<uint32_t, 2> key_{};
  std::array<uint32_t, 4> start_{};
  uint64_t next_block_;
  std::array<uint32_t, 4> block_{};
  size_t used_ = block_.size();
};

}  // namespace rillet::ops
