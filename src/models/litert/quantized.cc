#include "models/litert/quantized.h"

#include <algorithm>
#include <cmath>

#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::litert {
namespace {

/// The shape in which a number for each channel broadcasts against `x`.
Shape channel_shape(const Tensor& x, const Quantization& quantization) {
  require(!quantization.scales.empty(), "a tensor of {} has no scale", x.dtype());
  if (quantization.scales.size() == 1) return {};
  Shape shape(Ints(x.rank() - normalize_axis(quantization.axis, x.rank()), 1));
  shape[0] = std::ssize(quantization.scales);
  return shape;
}

Tensor zero_points_of(const Tensor& x, const Quantization& quantization, DType dtype) {
  const Shape shape = channel_shape(x, quantization);
  if (is_integer(dtype)) return to_tensor(Array::from_ints(dtype, quantization.zero_points, shape));
  const Tensor reals = Tensor::of(
      std::vector<float>(quantization.zero_points.begin(), quantization.zero_points.end()), shape);
  return dtype == DType::float32 ? reals : cast(reals, dtype);
}

bool is_symmetric(const Quantization& quantization) {
  return std::ranges::count(quantization.zero_points, 0) == std::ssize(quantization.zero_points);
}

}  // namespace

std::pair<int64_t, int64_t> range_of(DType dtype) {
  require(is_integer(dtype) && size_of(dtype) <= 4, "{} cannot be quantised", dtype);
  const int64_t count = int64_t{1} << (8 * size_of(dtype));
  return is_signed_integer(dtype) ? std::pair(-count / 2, count / 2 - 1)
                                  : std::pair<int64_t, int64_t>(0, count - 1);
}

Tensor round_away(const Tensor& x) {
  const Tensor size = floor(abs(x) + std::nextafter(0.5F, 0.0F));
  return where(x < 0, -size, size);
}

Tensor centred(const Tensor& x, const Quantization& quantization, DType dtype) {
  const Tensor wide = cast(x, dtype);
  return is_symmetric(quantization) ? wide : wide - zero_points_of(x, quantization, dtype);
}

Tensor dequantize(const Tensor& x, const Quantization& quantization) {
  return centred(x, quantization, DType::float32) *
         Tensor::of(quantization.scales, channel_shape(x, quantization));
}

Tensor quantize(const Tensor& x, const Quantization& quantization, DType dtype) {
  const auto [least, greatest] = range_of(dtype);
  const Tensor steps =
      round_away(x / Tensor::of(quantization.scales, channel_shape(x, quantization)));
  return cast(clip(steps + zero_points_of(x, quantization, DType::float32), least, greatest),
              dtype);
}

Multiplier::Multiplier(double real) {
  constexpr int64_t kOne = int64_t{1} << 31;
  require(real >= 0 && real < 0x1p30, "the scales give a multiplier of {}", real);
  significand = std::llround(std::frexp(real, &exponent) * kOne);
  if (significand == kOne) {
    significand /= 2;
    ++exponent;
  }
  if (exponent < -31) significand = exponent = 0;
}

Tensor rescale(const Tensor& x, const std::vector<Multiplier>& multipliers, Rounding rounding) {
  // Either way it is a term that depends on the sign, and then a shift.
  constexpr int64_t kHalf = int64_t{1} << 30;
  Ints factors;
  Ints for_positive;
  Ints for_negative;
  Ints shifts;
  for (const auto& [significand, exponent] : multipliers) {
    const int right = std::max(-exponent, 0);
    factors.push_back(significand << std::max(exponent, 0));
    const bool rounds_again = rounding == Rounding::twice && right > 0;
    for_positive.push_back((kHalf << right) + (rounds_again ? kHalf : 0));
    for_negative.push_back(for_positive.back() - (rounds_again                 ? 2 * kHalf
                                                  : rounding == Rounding::once ? 1
                                                                               : 0));
    shifts.push_back(31 + right);
  }
  const auto each = [](const Ints& values) {
    return values.size() == 1 ? Tensor::scalar(values[0]) : Tensor::of(values);
  };
  const Tensor nudged =
      cast(x, DType::int64) * each(factors) + where(x < 0, each(for_negative), each(for_positive));
  return cast(right_shift(nudged, each(shifts)), DType::int32);
}

QuantizedRows quantize_rows(const Tensor& x, const Ints& axes, bool is_asymmetric) {
  const ReduceOptions keeping = {.keep_dims = true};
  const auto narrowed = [](const Tensor& whole) {
    return cast(cast(whole, DType::int8), DType::int32);
  };
  if (!is_asymmetric) {
    const Tensor largest = max(abs(x), axes, keeping);
    return {narrowed(clip(round_away(x * divide_no_nan(127, largest)), -127, 127)), largest / 127};
  }
  const Tensor low = cast(minimum(min(x, axes, keeping), 0), DType::float64);
  const Tensor step = (cast(maximum(max(x, axes, keeping), 0), DType::float64) - low) / 255;
  const Tensor zero = round_away(cast(-128 - divide_no_nan(low, step), DType::float32));
  const Tensor scales = cast(step, DType::float32);
  return {
      narrowed(clip(round_away(zero + x * divide_no_nan(1, scales)), -128, 127)) - narrowed(zero),
      scales};
}

}  // namespace rillet::litert
