// Fourier transforms and audio. Signals lie in the last axes, and leading axes are a batch.
#pragma once

#include "rillet/operation.h"

namespace rillet {

// Transforms of any length take O(n log n) time. The inverses divide by the length.

/// The transform of a complex tensor over its last 1, 2 or 3 axes.
RILLET_API Tensor fft(const Operand& x, int dimensions = 1);
RILLET_API Tensor ifft(const Operand& x, int dimensions = 1);

/// The transform of a real tensor. Of the last axis, it keeps the `length / 2 + 1` frequencies
/// that are not redundant. `lengths` is one integer, or a list for the last 1, 2 or 3 axes, to
/// which `x` is cut or padded with zeros. Without it, the last axis is transformed as it is.
RILLET_API Tensor rfft(const Operand& x);
RILLET_API Tensor rfft(const Operand& x, const Operand& lengths);
/// The inverse, whose result has the given `lengths`, or else the even length that fits.
RILLET_API Tensor irfft(const Operand& x);
RILLET_API Tensor irfft(const Operand& x, const Operand& lengths);

/// Replaces the last axis by two: all the whole frames of `length` samples, `step` apart.
RILLET_API Tensor frame(const Operand& x, int64_t length, int64_t step);
/// The periodic Hann window.
RILLET_API Tensor hann_window(int64_t length, DType dtype = DType::float32);

struct StftOptions {
  /// Frames are padded to this. 0 means the next power of two.
  int64_t fft_length = 0;
};
/// The `rfft` of each frame times a Hann window: [..., frames, fft_length / 2 + 1].
RILLET_API Tensor stft(const Operand& x, int64_t frame_length, int64_t frame_step,
                       const StftOptions& options = {});

// The front end of TensorFlow's speech models. These have no gradients: `stft` has.

struct Audio {
  /// float32 [samples, channels], in [-1, 1).
  Tensor samples;
  /// An int32 scalar, in hertz.
  Tensor sample_rate;
};

struct DecodeWavOptions {
  /// Drops channels or repeats the last. -1 takes those of the file.
  int64_t channels = -1;
  /// Cuts the sound or pads it with silence. -1 takes the length of the file.
  int64_t samples = -1;
};
/// Reads the bytes of a 16-bit PCM WAV file from a string scalar.
RILLET_API Audio decode_wav(const Operand& contents, const DecodeWavOptions& options = {});
/// The reverse. Samples are clipped to [-1, 1].
RILLET_API Tensor encode_wav(const Operand& samples, const Operand& sample_rate);

struct SpectrogramOptions {
  /// Gives the power, which `mfcc` expects, instead of the magnitude.
  bool squared = false;
};
/// The magnitude of the `stft` of samples[samples, channels]: [channels, frames, frequencies].
RILLET_API Tensor audio_spectrogram(const Operand& samples, int64_t frame_length,
                                    int64_t frame_step, const SpectrogramOptions& options = {});

struct MfccOptions {
  double lower_frequency = 20;
  double upper_frequency = 4000;
  int64_t mel_bands = 40;
  int64_t coefficients = 13;
};
/// The mel-frequency cepstral coefficients of a power spectrogram: [channels, frames,
/// coefficients].
RILLET_API Tensor mfcc(const Operand& spectrogram, const Operand& sample_rate,
                       const MfccOptions& options = {});

}  // namespace rillet
