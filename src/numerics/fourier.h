// Discrete Fourier transforms of any length, in O(n log n).
#pragma once

#include <cstdint>
#include <memory>

#include "core/array.h"

namespace rillet::numerics {

/// An inverse includes the factor `1 / length`.
enum class Transform : uint8_t { forward, inverse, from_real, to_real };

/// How many frequencies describe a real signal.
inline int64_t half_spectrum(int64_t length) { return length <= 0 ? length : (length / 2) + 1; }

/// The tables for transforming the rows of an array. Many threads may use them at once.
class FourierTransform {
 public:
  struct Problem {
    Transform kind;
    /// float32 or float64.
    DType precision;
    int64_t length;
    int64_t rows;
  };
  /// The length and the number of rows are positive.
  static std::shared_ptr<const FourierTransform> make(const Problem& problem);
  virtual ~FourierTransform() = default;

  virtual int64_t workspace_bytes() const = 0;
  /// Transforms each row of `x`, cut or padded with zeros, into the same row of `result`. It
  /// allocates nothing.
  virtual void apply(const Array& x, Array& result, void* workspace) const = 0;
};

}  // namespace rillet::numerics
