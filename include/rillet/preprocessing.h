// Layers that prepare images, sounds, categories and text, as Keras's do. None has weights.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rillet/image.h"
#include "rillet/layer.h"

namespace rillet::preprocessing {

// Batches of floating images, with the channels last.

/// What `resizing` does about another aspect ratio.
enum class Fit { stretch, crop, pad };

RILLET_API Layer resizing(int64_t height, int64_t width, const ResizeOptions& options = {},
                          Fit fit = Fit::stretch, double fill_value = 0);
/// An image that is known to be smaller is resized with `Fit::crop`.
RILLET_API Layer center_crop(int64_t height, int64_t width);
/// Stretches each channel of each image over `colours`.
RILLET_API Layer auto_contrast(std::pair<double, double> colours = {0, 255});

// These change each image by its own draw in training, and otherwise do nothing.

/// The bounds of a uniform draw.
using Bounds = std::pair<double, double>;

RILLET_API Layer random_flip(bool horizontal = true, bool vertical = true);
/// In whole turns, anticlockwise.
RILLET_API Layer random_rotation(Bounds turns, const WarpOptions& options = {});
/// As shares of the image's size.
RILLET_API Layer random_translation(Bounds down, Bounds right, const WarpOptions& options = {});
/// Shows 1 + the draw times as much. Without `width`, the aspect ratio stays.
RILLET_API Layer random_zoom(Bounds height, std::optional<Bounds> width = {},
                             const WarpOptions& options = {});
/// Adds a share of the range of `colours`, and clips to that.
RILLET_API Layer random_brightness(Bounds share, Bounds colours = {0, 255});
/// Scales the distance from each channel's mean, and clips to `colours`.
RILLET_API Layer random_contrast(Bounds factor, Bounds colours = {0, 255});
/// One place for the whole batch. Outside training it is `resizing` with `Fit::crop`.
RILLET_API Layer random_crop(int64_t height, int64_t width);

// Sounds.

struct MelOptions {
  int64_t fft_length = 2048;
  int64_t frame_length = 2048;
  int64_t frame_step = 512;
  /// The window is raised_cosine - (1 - raised_cosine) cos: 0.5 is Hann's, and 0.54 Hamming's.
  double raised_cosine = 0.5;
  double sample_rate = 16000;
  int64_t bands = 128;
  double lowest_frequency = 20;
  double highest_frequency = 8000;
  /// Of the magnitude.
  double exponent = 2;
  /// Gives decibels over `reference`, and at most this many below the batch's loudest.
  std::optional<double> decibel_range = 80;
  double least_power = 1e-10;
  double reference = 1;
};

/// From [..., samples] to [..., bands, frames], with frames centred on their steps.
RILLET_API Layer mel_spectrogram(const MelOptions& options = {});

// Categories and text.

/// How the numbers of categories are given out.
enum class Encoding {
  /// As they are, in int64. The others are float32.
  index,
  /// A new last axis, which replaces one of size 1.
  one_hot,
  /// The last axis becomes whether, or how often, each category is on it.
  multi_hot,
  count,
};

/// A number outside [0, categories) counts for none.
RILLET_API Layer category_encoding(int64_t categories, Encoding encoding);
/// The number of sorted `boundaries` that are at most the value.
RILLET_API Layer discretization(const std::vector<float>& boundaries,
                                Encoding encoding = Encoding::index);

struct HashingOptions {
  /// A scalar. If it is defined, it alone goes to bin 0.
  Tensor mask = {};
  /// Two numbers, which choose SipHash with that key instead of FarmHash.
  std::vector<int64_t> salt = {};
  Encoding encoding = Encoding::index;
};

/// Hashes strings, or integers as their decimal text.
RILLET_API Layer hashing(int64_t bins, const HashingOptions& options = {});

struct LookupOptions {
  /// A scalar. If it is defined, its index is 0, and other encodings leave it out.
  Tensor mask = {};
  /// The indices that come next, among which unknown tokens are hashed. With 0, one is an error.
  int64_t unknown_indices = 1;
  /// Integers take their remainder instead, unless this is set.
  bool hashes_integers = false;
  std::vector<int64_t> salt = {};
  Encoding encoding = Encoding::index;
  /// The width of an encoding, if it is to be more than there are indices.
  std::optional<int64_t> width = {};
};

/// Numbers strings or int64 by their place in the vector `tokens`, after the options' indices.
RILLET_API Layer lookup(const Tensor& tokens, const LookupOptions& options = {});
/// The reverse. An index without a token gives the scalar `unknown`.
RILLET_API Layer inverse_lookup(const Tensor& tokens, const Tensor& unknown,
                                const LookupOptions& options = {});

struct TextOptions {
  enum class Split { none, whitespace, character };

  /// Both for ASCII alone.
  bool lowercase = true;
  bool strip_punctuation = true;
  Split split = Split::whitespace;
  /// The lengths of the runs of tokens that count. Empty means single tokens.
  std::vector<int64_t> ngrams = {};
  Encoding encoding = Encoding::index;
  /// Rows of indices are cut or padded to this, by default to the longest. Encodings have this
  /// width.
  std::optional<int64_t> length = {};
};

/// From strings, [batch] or [batch, 1], to a row for each. The index 0 is padding and 1 an unknown
/// token. In other encodings there is no padding, and 0 is the unknown one.
RILLET_API Layer text_vectorization(const Tensor& tokens, const TextOptions& options = {});

}  // namespace rillet::preprocessing
