#include "rillet/signal.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "functions/signal.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/shapes.h"

namespace rillet {
namespace {

std::string op_name(const char* stem, int64_t dimensions) {
  require(dimensions >= 1 && dimensions <= 3, "a Fourier transform covers 1, 2 or 3 axes, got {}",
          dimensions);
  return dimensions == 1 ? stem : fmt::format("{}{}D", stem, dimensions);
}

Tensor lengths_vector(const Operand& lengths) {
  require(lengths.shape().is_fully_known(), "the number of lengths must be known, got the shape {}",
          lengths.shape());
  return reshape(cast(lengths, DType::int32), {lengths.shape().num_elements()});
}

}  // namespace

Tensor resize_last_axes(const Tensor& x, const Tensor& sizes) {
  const Tensor shape = x.shape().is_fully_known() ? constant(x.shape()) : shape_of(x);
  const Tensor leading = shapes::take(shape, rank_of(x) - sizes.shape().dim(0));
  const Tensor target = shapes::append(leading, sizes);
  const Tensor common = minimum(shape, target);
  const Tensor origin = shape * 0;
  return pad(slice(x, origin, common), stack({origin, target - common}, 1));
}

Array periodic_hann(int64_t length) {
  Array window(DType::float64, {length});
  const std::span<double> weights = window.mutable_data<double>();
  for (int64_t i = 0; i < length; ++i) {
    const double turn = static_cast<double>(i) / static_cast<double>(length);
    weights[i] = length == 1 ? 1 : 0.5 - (0.5 * std::cos(2 * std::numbers::pi * turn));
  }
  return window;
}

Tensor fft(const Operand& x, int dimensions) { return call(op_name("FFT", dimensions), {x}); }
Tensor ifft(const Operand& x, int dimensions) { return call(op_name("IFFT", dimensions), {x}); }

Tensor rfft(const Operand& x) { return rfft(x, dim_of(x, -1)); }

Tensor rfft(const Operand& x, const Operand& lengths) {
  const Tensor sizes = lengths_vector(lengths);
  const std::string op = op_name("RFFT", sizes.shape()[0]);
  const DType result = x.dtype() == DType::float64 ? DType::complex128 : DType::complex64;
  return call(op, {resize_last_axes(x.tensor(), sizes), sizes}, {{"Tcomplex", result}});
}

Tensor irfft(const Operand& x) { return irfft(x, 2 * (dim_of(x, -1) - 1)); }

Tensor irfft(const Operand& x, const Operand& lengths) {
  const Tensor sizes = lengths_vector(lengths);
  const std::string op = op_name("IRFFT", sizes.shape()[0]);
  const int64_t last = sizes.shape()[0] - 1;
  const Tensor spectrum = concat({slice(sizes, {0}, {last}), slice(sizes, {last}, {1}) / 2 + 1}, 0);
  return call(op, {resize_last_axes(x.tensor(), spectrum), sizes},
              {{"Treal", real_dtype(x.dtype())}});
}

Tensor frame(const Operand& x, int64_t length, int64_t step) {
  require(length > 0 && step > 0, "frames need a positive length and step, got {} and {}", length,
          step);
  const Tensor starts = range(0, maximum(dim_of(x, -1, DType::int64) - (length - 1), 0), step);
  return gather(x, expand_dims(starts, 1) + range(Tensor::scalar(length)), {.axis = -1});
}

Tensor hann_window(int64_t length, DType dtype) {
  require(length >= 0 && is_floating(dtype),
          "a window needs a length and a floating dtype, got {} and {}", length, dtype);
  return cast(to_tensor(periodic_hann(length)), dtype);
}

Tensor stft(const Operand& x, int64_t frame_length, int64_t frame_step,
            const StftOptions& options) {
  const Tensor frames = frame(x, frame_length, frame_step);
  const Tensor windowed = frames * hann_window(frame_length, x.dtype());
  const auto next_power = static_cast<int64_t>(std::bit_ceil<uint64_t>(frame_length));
  return rfft(windowed, {options.fft_length == 0 ? next_power : options.fft_length});
}

Audio decode_wav(const Operand& contents, const DecodeWavOptions& options) {
  const Operation parts =
      operation("DecodeWav", {contents},
                {{"desired_channels", options.channels}, {"desired_samples", options.samples}});
  return {.samples = parts.output(0), .sample_rate = parts.output(1)};
}

Tensor encode_wav(const Operand& samples, const Operand& sample_rate) {
  return call("EncodeWav", {samples, sample_rate});
}

Tensor audio_spectrogram(const Operand& samples, int64_t frame_length, int64_t frame_step,
                         const SpectrogramOptions& options) {
  return call("AudioSpectrogram", {samples},
              {{"window_size", frame_length},
               {"stride", frame_step},
               {"magnitude_squared", options.squared}});
}

Tensor mfcc(const Operand& spectrogram, const Operand& sample_rate, const MfccOptions& options) {
  return call("Mfcc", {spectrogram, sample_rate},
              {{"lower_frequency_limit", options.lower_frequency},
               {"upper_frequency_limit", options.upper_frequency},
               {"filterbank_channel_count", options.mel_bands},
               {"dct_coefficient_count", options.coefficients}});
}

}  // namespace rillet
