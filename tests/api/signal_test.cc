#include "rillet/signal.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "ops/op_samples.h"
#include "rillet/array.h"
#include "rillet/error.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

using ::testing::ElementsAre;
using testing::sample;

double distance(const Tensor& a, const Tensor& b) {
  return cast(max(abs(a - b)), DType::float64).item<double>();
}

/// The transform of the rows of `x`, by its definition.
Tensor slow_transform(const Tensor& x) {
  const int64_t n = x.shape().dim(-1);
  const Tensor k = cast(range(n), DType::float64);
  return matmul(
      x, exp(complex(0, expand_dims(k, 1) * k * (-2 * std::numbers::pi / static_cast<double>(n)))));
}

TEST(Signal, TransformsAnyLength) {
  for (const int64_t n : {1, 2, 6, 16, 35, 37, 2 * 53}) {
    const Tensor z = sample({2, n}, -1, 1, DType::complex128);
    EXPECT_LT(distance(fft(z), slow_transform(z)), 1e-10) << n;
    EXPECT_LT(distance(ifft(fft(z, 2), 2), z), 1e-12) << n;
    const Tensor x = real(z);
    EXPECT_LT(distance(rfft(x), slice(fft(complex(x, 0)), {0, 0}, {2, (n / 2) + 1})), 1e-10) << n;
    EXPECT_LT(distance(irfft(rfft(x, {2, n}), {2, n}), x), 1e-12) << n;
  }
  EXPECT_THROW(fft(sample({4})), Error);
}

TEST(Signal, PadsAndCutsToTheLength) {
  const Tensor x = Tensor::of({1.0, 2.0, 3.0});
  EXPECT_LT(distance(irfft(rfft(x, 4)), Tensor::of({1.0, 2.0, 3.0, 0.0})), 1e-12);
  EXPECT_LT(distance(irfft(rfft(x, 2)), Tensor::of({1.0, 2.0})), 1e-12);
}

TEST(Signal, FramesAndWindows) {
  EXPECT_THAT(frame(range(6), 3, 2).to_vector<int32_t>(), ElementsAre(0, 1, 2, 2, 3, 4));
  EXPECT_EQ(frame(range(2), 3, 1).shape(), Shape({0, 3}));
  EXPECT_LT(distance(hann_window(4), Tensor::of({0.0F, 0.5F, 1.0F, 0.5F})), 1e-7);
}

TEST(Signal, SpectrogramIsTheMagnitudeOfTheStft) {
  const Tensor sound = sample({50, 2}, -1, 1, DType::float32);
  EXPECT_LT(distance(audio_spectrogram(sound, 12, 5), abs(stft(transpose(sound), 12, 5))), 1e-5);
}

TEST(Signal, LoudnessMovesOnlyTheFirstCepstralCoefficient) {
  const Tensor power = sample({1, 1, 257}, 1, 2, DType::float32);
  const Tensor change = mfcc(power * std::exp(2.0), 16000, {.coefficients = 3}) -
                        mfcc(power, 16000, {.coefficients = 3});
  EXPECT_LT(distance(change, Tensor::of({std::sqrt(2 * 40.0F), 0.0F, 0.0F})), 1e-4);
}

TEST(Signal, WavFilesRoundTrip) {
  const Tensor file = encode_wav(Tensor::of({0.5F, -2.0F}, {2, 1}), 8000);
  const Audio audio = decode_wav(file, {.channels = 2, .samples = 3});
  EXPECT_THAT(audio.samples.to_vector<float>(), ElementsAre(0.5, 0.5, -1, -1, 0, 0));
  EXPECT_EQ(audio.sample_rate.item<int32_t>(), 8000);
  const auto bytes = file.item<std::string>();
  for (size_t length = 0; length < bytes.size(); ++length)
    EXPECT_THROW(decode_wav(bytes.substr(0, length)), Error) << length;
}

}  // namespace
}  // namespace rillet
