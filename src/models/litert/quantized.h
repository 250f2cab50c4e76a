// LiteRT's integer arithmetic, in ordinary ops and to the last bit.
#pragma once

#include <vector>

#include "formats/litert/litert_file.h"
#include "rillet/tensor.h"

namespace rillet::litert {

using formats::litert::Quantization;

/// The least and the greatest value of an integer dtype of at most 32 bits.
std::pair<int64_t, int64_t> range_of(DType dtype);

/// Halves go away from zero.
Tensor round_away(const Tensor& x);
Tensor dequantize(const Tensor& x, const Quantization& quantization);
Tensor quantize(const Tensor& x, const Quantization& quantization, DType dtype);
/// x minus its zero point, as `dtype`.
Tensor centred(const Tensor& x, const Quantization& quantization, DType dtype = DType::int32);

/// A positive real number, as significand * 2^(exponent - 31).
struct Multiplier {
  explicit Multiplier(double real);

  int64_t significand = 0;
  int exponent = 0;
};

enum class Rounding : uint8_t {
  /// Halves go away from zero.
  once,
  /// As in gemmlowp: they go up after the significand, and away from zero after the exponent.
  twice,
};

/// An integer tensor times a multiplier, or one for each place along its last axis, as int32.
Tensor rescale(const Tensor& x, const std::vector<Multiplier>& multipliers,
               Rounding rounding = Rounding::twice);

/// Reals that a run quantises, each row by its own range.
struct QuantizedRows {
  /// int32, without the zero points.
  Tensor values;
  Tensor scales;
};
QuantizedRows quantize_rows(const Tensor& x, const Ints& axes, bool is_asymmetric);

}  // namespace rillet::litert
