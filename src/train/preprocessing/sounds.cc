// The sound layers of rillet/preprocessing.h.
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/preprocessing.h"
#include "rillet/reductions.h"
#include "rillet/signal.h"

namespace rillet::preprocessing {
namespace {

Tensor ramp(int64_t count) { return cast(range(count), DType::float64); }

/// In the middle of a transform's length.
Tensor centred_window(const MelOptions& options) {
  const int64_t length = options.frame_length;
  // As in TensorFlow, a periodic window of odd length is the symmetric one.
  const auto period = static_cast<double>(std::max<int64_t>(length - length % 2, 1));
  const Tensor wave = cos(ramp(length) * (2 * std::numbers::pi / period));
  const int64_t spare = options.fft_length - length;
  return pad(options.raised_cosine - (1 - options.raised_cosine) * wave,
             {spare / 2, spare - spare / 2});
}

/// [frequencies, bands]: a triangle for each band, between the peaks of its neighbours.
Tensor mel_triangles(const MelOptions& options) {
  const auto mels = [](double hertz) { return std::log1p(hertz / 700); };
  const int64_t last = options.fft_length / 2;
  const double hertz_per_bin = options.sample_rate / 2 / static_cast<double>(last);
  const Tensor bins = expand_dims(log1p((ramp(last) + 1) * (hertz_per_bin / 700)), 1);
  const double lowest = mels(options.lowest_frequency);
  const double step =
      (mels(options.highest_frequency) - lowest) / static_cast<double>(options.bands + 1);
  return pad(maximum(1 - abs((bins - lowest) / step - (ramp(options.bands) + 1)), 0), {1, 0, 0, 0});
}

}  // namespace

Layer mel_spectrogram(const MelOptions& options) {
  require(options.frame_length > 0 && options.frame_length <= options.fft_length &&
              options.fft_length > 1,
          "frames of {} samples do not fit a transform of {}", options.frame_length,
          options.fft_length);
  return [=](const Tensor& samples) {
    require(samples.rank() > 0, "expected samples of a known rank, got {}", samples.shape());
    const DType dtype = samples.dtype();
    Ints margins(2 * samples.rank(), 0);
    margins.rbegin()[0] = margins.rbegin()[1] = options.fft_length / 2;
    const Tensor frames =
        frame(pad(samples, margins, PadMode::reflect), options.fft_length, options.frame_step);
    const Tensor power =
        pow(abs(rfft(frames * cast(centred_window(options), dtype))), options.exponent);
    Tensor bands = matrix_transpose(matmul(power, cast(mel_triangles(options), dtype)));
    if (!options.decibel_range) return bands;
    const double reference = std::max(std::abs(options.reference), options.least_power);
    bands = log(maximum(bands, options.least_power) / reference) * (10 / std::numbers::ln10);
    return maximum(bands, max(bands) - *options.decibel_range);
  };
}

}  // namespace rillet::preprocessing
