// The features of speech models.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/signal/fourier.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

// Spectrograms.

int64_t fft_length(const OpContext& op) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(op.attr("window_size").as_int()));
}

void spectrogram_shape(Inference& op) {
  const Shape input = op.with_rank(0, 2);
  const ir::WindowDim window{.size = op.attr("window_size").as_int(),
                             .stride = op.attr("stride").as_int()};
  require(window.size > 1 && std::in_range<int32_t>(window.size) && window.stride > 0,
          "window_size must be above 1 and stride above 0, got {} and {}", window.size,
          window.stride);
  const int64_t frames = is_known(input[0]) ? window.output_size(input[0]) : kUnknownDim;
  op.set_shape(0, {input[1], frames, (fft_length(op) / 2) + 1});
}

void lower_spectrogram(Lowering& op) {
  ir::Builder& builder = op.builder();
  const int64_t size = op.attr("window_size").as_int();
  const Value starts = builder.iota(DType::int64, {op.output_shape()[1], 1}) *
                       builder.constant(Array::scalar(op.attr("stride").as_int()));
  const Value signals = ir::convert(ir::transpose(op.input(0), {1, 0}), DType::float64);
  const Value frames = ir::gather(signals, starts + builder.iota(DType::int64, {size}), 1);
  const Value spectrum =
      real_transform(frames * builder.constant(periodic_hann(size)), fft_length(op));
  const Value power =
      ir::convert(ir::unary(ScalarOp::real, spectrum) * ir::unary(ScalarOp::real, spectrum) +
                      ir::unary(ScalarOp::imag, spectrum) * ir::unary(ScalarOp::imag, spectrum),
                  DType::float32);
  op.set_output(0, op.attr("magnitude_squared").as_bool() ? power : ir::sqrt(power));
}

// Mel-frequency cepstral coefficients.

struct Cepstrum {
  explicit Cepstrum(const OpContext& op)
      : low(op.attr("lower_frequency_limit").as_float()),
        high(op.attr("upper_frequency_limit").as_float()),
        bands(op.attr("filterbank_channel_count").as_int()),
        coefficients(op.attr("dct_coefficient_count").as_int()) {}

  double low;
  double high;
  int64_t bands;
  int64_t coefficients;
};

template <class Entry>
Array make_matrix(int64_t rows, int64_t columns, Entry entry) {
  Array matrix(DType::float64, {rows, columns});
  double* next = matrix.mutable_data<double>().data();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      *next++ = entry(static_cast<double>(row), static_cast<double>(column));
    }
  }
  return matrix;
}

double to_mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

/// Overlapping triangles, evenly spaced on the mel scale, as a [frequencies, bands] matrix.
Array mel_filters(const Cepstrum& settings, int64_t frequencies, double sample_rate) {
  const double hertz_per_bin = sample_rate / 2 / static_cast<double>(frequencies - 1);
  // As in HTK, the bin nearest to the lower limit is left out, and with it the constant term.
  const double first = std::floor(1.5 + (settings.low / hertz_per_bin));
  const double last = std::floor(settings.high / hertz_per_bin);
  const double origin = to_mel(settings.low);
  const double spacing = (to_mel(settings.high) - origin) / static_cast<double>(settings.bands + 1);
  return make_matrix(frequencies, settings.bands, [&](double bin, double band) {
    const double position = (to_mel(bin * hertz_per_bin) - origin) / spacing;
    return bin < first || bin > last ? 0 : std::max(0.0, 1 - std::abs(position - (band + 1)));
  });
}

Array cosine_transform(const Cepstrum& settings) {
  const auto bands = static_cast<double>(settings.bands);
  return make_matrix(settings.bands, settings.coefficients, [&](double band, double k) {
    return std::sqrt(2 / bands) * std::cos(std::numbers::pi * k * (band + 0.5) / bands);
  });
}

void mfcc_shape(Inference& op) {
  const Shape input = op.with_rank(0, 3);
  op.with_rank(1, 0);
  const Cepstrum settings(op);
  require(0 <= settings.low && settings.low < settings.high,
          "the frequency limits must rise from at least 0, got {} and {}", settings.low,
          settings.high);
  require(0 < settings.coefficients && settings.coefficients <= settings.bands &&
              std::in_range<int32_t>(settings.bands),
          "{} filterbank channels cannot give {} coefficients", settings.bands,
          settings.coefficients);
  require(!is_known(input[2]) || input[2] > 1, "a spectrogram needs two frequencies, got {}",
          op.type(0));
  op.set_shape(0, {input[0], input[1], settings.coefficients});
}

void lower_mfcc(Lowering& op) {
  constexpr double kQuietest = 1e-12;
  const Cepstrum settings(op);
  const int64_t rate = op.integer(1);
  require(rate > 0, "sample_rate must be positive, got {}", rate);
  ir::Builder& builder = op.builder();
  const Value filters =
      builder.constant(mel_filters(settings, op.shape(0)[2], static_cast<double>(rate)));
  const Value bands = ir::dot(ir::sqrt(ir::convert(op.input(0), DType::float64)), filters);
  const Value cepstrum =
      ir::dot(ir::log(ir::maximum(bands, kQuietest)), builder.constant(cosine_transform(settings)));
  op.set_output(0, ir::convert(cepstrum, DType::float32));
}

void register_audio_ops(OpRegistry& ops) {
  ops.add({.name = "AudioSpectrogram",
           .doc = "The magnitude or power spectrum of each Hann-windowed frame.",
           .signature = "input: float32 -> spectrogram: float32",
           .attrs = {{"magnitude_squared", false}},
           .shape = spectrogram_shape,
           .lower = lower_spectrogram});
  ops.add({.name = "Mfcc",
           .doc = "The mel-frequency cepstral coefficients of a power spectrogram.",
           .signature = "spectrogram: float32, sample_rate: int32 -> output: float32",
           .attrs = {{"upper_frequency_limit", 4000.0},
                     {"lower_frequency_limit", 20.0},
                     {"filterbank_channel_count", 40},
                     {"dct_coefficient_count", 13}},
           .shape = mfcc_shape,
           .lower = lower_mfcc});
}

}  // namespace

extern const OpFamily kAudioFamily = {"Audio", register_audio_ops};

}  // namespace rillet::ops
