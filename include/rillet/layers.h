// Ready-made layers. Their variables have Keras's layouts and order, and their options Keras's
// defaults.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "rillet/layer.h"
#include "rillet/nn.h"

namespace rillet {

// Linear maps.

/// Such as `relu`. An empty one leaves its input as it is.
using Activation = std::function<Tensor(const Operand&)>;

struct DenseOptions {
  Activation activation = {};
  bool use_bias = true;
  Initializer kernel_initializer = initializers::glorot_uniform();
  Initializer bias_initializer = initializers::zeros();
  std::string name = "dense";
};

/// activation(x * kernel + bias) along the last axis. The kernel is [inputs, units].
class RILLET_API Dense : public Layer {
 public:
  explicit Dense(int64_t units, const DenseOptions& options = {});
};

struct ConvLayerOptions {
  PerAxis strides = 1;
  Padding padding = Padding::valid;
  PerAxis dilations = 1;
  /// Splits the input's and the output's channels into this many independent groups.
  /// Depthwise and transposed convolutions have none.
  int64_t groups = 1;
  DataFormat data_format = DataFormat::channels_last;
  Activation activation = {};
  bool use_bias = true;
  Initializer kernel_initializer = initializers::glorot_uniform();
  Initializer bias_initializer = initializers::zeros();
  std::string name = "conv";
};

/// activation(conv(x, kernel) + bias). The kernel is [size..., channels / groups, filters].
class RILLET_API Conv1D : public Layer {
 public:
  Conv1D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {});
};
class RILLET_API Conv2D : public Layer {
 public:
  Conv2D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {});
};
class RILLET_API Conv3D : public Layer {
 public:
  Conv3D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {});
};

/// Gives each channel `multiplier` filters of its own. The kernel is
/// [height, width, channels, multiplier].
class RILLET_API DepthwiseConv2D : public Layer {
 public:
  DepthwiseConv2D(int64_t multiplier, const PerAxis& size, const ConvLayerOptions& options = {});
};

/// The transpose of a convolution. With `Padding::same` it multiplies sizes by the strides, and
/// otherwise it adds what the last window overhangs. The kernel is [size..., filters, channels].
class RILLET_API Conv1DTranspose : public Layer {
 public:
  Conv1DTranspose(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {});
};
class RILLET_API Conv2DTranspose : public Layer {
 public:
  Conv2DTranspose(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {});
};
class RILLET_API Conv3DTranspose : public Layer {
 public:
  Conv3DTranspose(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {});
};

struct EmbeddingLayerOptions {
  Initializer initializer = initializers::uniform();
  DType dtype = DType::float32;
  std::string name = "embedding";
};

/// Replaces each integer in [0, rows) by that row of a table, whose gradient is sparse.
class RILLET_API Embedding : public Layer {
 public:
  Embedding(int64_t rows, int64_t width, const EmbeddingLayerOptions& options = {});
};

// Pooling and reshaping.

/// `max_pool1d` and its relatives as layers.
class RILLET_API MaxPool1D : public Layer {
 public:
  explicit MaxPool1D(const PerAxis& size, const PoolOptions& options = {});
};
class RILLET_API MaxPool2D : public Layer {
 public:
  explicit MaxPool2D(const PerAxis& size, const PoolOptions& options = {});
};
class RILLET_API MaxPool3D : public Layer {
 public:
  explicit MaxPool3D(const PerAxis& size, const PoolOptions& options = {});
};
class RILLET_API AvgPool1D : public Layer {
 public:
  explicit AvgPool1D(const PerAxis& size, const PoolOptions& options = {});
};
class RILLET_API AvgPool2D : public Layer {
 public:
  explicit AvgPool2D(const PerAxis& size, const PoolOptions& options = {});
};
class RILLET_API AvgPool3D : public Layer {
 public:
  explicit AvgPool3D(const PerAxis& size, const PoolOptions& options = {});
};

/// The maximum or the mean over all spatial axes, however many there are: [batch, channels].
class RILLET_API GlobalMaxPool : public Layer {
 public:
  explicit GlobalMaxPool(DataFormat data_format = DataFormat::channels_last);
};
class RILLET_API GlobalAvgPool : public Layer {
 public:
  explicit GlobalAvgPool(DataFormat data_format = DataFormat::channels_last);
};

/// Keeps the batch axis, and joins all the others into one.
class RILLET_API Flatten : public Layer {
 public:
  Flatten();
};

// Normalisation and dropout.

struct BatchNormalizationOptions {
  /// The axis of the channels. Statistics are taken over all the others.
  int64_t axis = -1;
  /// How much of the moving statistics each training call keeps.
  double momentum = 0.99;
  /// Is added to the variance.
  double epsilon = 1e-3;
  /// Whether there is a factor, gamma, and an offset, beta.
  bool scale = true;
  bool center = true;
  std::string name = "batch_normalization";
};

/// In training, normalises by the batch's mean and variance, and updates their moving averages.
/// Otherwise, or if its weights are frozen, it normalises by those averages. Its variables are
/// gamma, beta, the moving mean and the moving variance.
class RILLET_API BatchNormalization : public Layer {
 public:
  explicit BatchNormalization(const BatchNormalizationOptions& options = {});
};

/// See `BatchNormalizationOptions`.
struct LayerNormalizationOptions {
  /// Statistics are taken over these, and gamma and beta have their sizes.
  std::vector<int64_t> axes = {-1};
  double epsilon = 1e-3;
  bool scale = true;
  bool center = true;
  std::string name = "layer_normalization";
};

/// Normalises each example by its own mean and variance. Its variables are gamma and beta.
class RILLET_API LayerNormalization : public Layer {
 public:
  explicit LayerNormalization(const LayerNormalizationOptions& options = {});
};

struct DropoutLayerOptions {
  /// The axes along which elements are dropped together, such as {1, 2} for whole NHWC channels.
  std::vector<int64_t> shared_axes = {};
  /// By default it is drawn at random, following `set_random_seed`.
  std::optional<int64_t> seed = {};
  std::string name = "dropout";
};

/// `dropout` in training, and otherwise nothing. Its one variable holds the seed and the number of
/// draws so far, so training that resumes from a checkpoint drops the same elements.
class RILLET_API Dropout : public Layer {
 public:
  explicit Dropout(double rate, const DropoutLayerOptions& options = {});
};

// Sequences, shaped [batch, time, features]. Only the number of features must be known.

struct RecurrentOptions {
  /// Gives the output of every step, [batch, time, units], instead of the last one's.
  bool return_sequences = false;
  /// Reads from the end. A returned sequence is still in the input's order.
  bool reverse = false;
  bool use_bias = true;
  Initializer kernel_initializer = initializers::glorot_uniform();
  Initializer recurrent_initializer = initializers::orthogonal();
  Initializer bias_initializer = initializers::zeros();
  /// By default "lstm" or "gru".
  std::string name = {};
};

struct RecurrentResult {
  Tensor output;
  /// After the last step: h, and for an LSTM also c. Each is [batch, units].
  std::vector<Tensor> state;
};

/// A layer that carries a state along a sequence, starting from zeros. A masked step leaves the
/// state as it is. The variables are the kernel, the recurrent kernel and the bias.
class RILLET_API Recurrent : public Layer {
 public:
  /// Continues from an earlier result's state, or from zeros if `state` is empty.
  RecurrentResult run(const Operand& x, const std::vector<Tensor>& state = {},
                      const CallOptions& options = {}) const;

 private:
  friend class LSTM;
  friend class GRU;
  explicit Recurrent(std::shared_ptr<Definition> definition) : Layer(std::move(definition)) {}
};

/// Long short-term memory. The last axis of each variable holds the input gate, the forget gate,
/// the candidate and the output gate. The forget gate's bias starts 1 higher.
class RILLET_API LSTM : public Recurrent {
 public:
  explicit LSTM(int64_t units, const RecurrentOptions& options = {});
};

/// Gated recurrent units, which reset after the product. The last axis of each variable holds the
/// update gate, the reset gate and the candidate. The bias has a row for each kernel.
class RILLET_API GRU : public Recurrent {
 public:
  explicit GRU(int64_t units, const RecurrentOptions& options = {});
};

struct AttentionOptions {
  /// The size of each head's values. By default that of its keys.
  std::optional<int64_t> value_size = {};
  /// By default the query's number of features.
  std::optional<int64_t> output_size = {};
  /// Hides from each position those that come after it.
  bool causal = false;
  /// The share of attention weights that are dropped in training.
  double dropout = 0;
  bool use_bias = true;
  Initializer kernel_initializer = initializers::glorot_uniform();
  Initializer bias_initializer = initializers::zeros();
  std::string name = "attention";
};

/// Scaled dot-product attention. As a plain layer, a sequence attends to itself. The variables are
/// a kernel, [features, heads, size], and a bias for each of query, key and value, and then the
/// output's, whose kernel is [heads, value size, output size].
class RILLET_API MultiHeadAttention : public Layer {
 public:
  MultiHeadAttention(int64_t heads, int64_t key_size, const AttentionOptions& options = {});

  /// Attends from one sequence to another. The mask is [batch, keys] or [batch, queries, keys].
  Tensor attend(const Operand& query, const Operand& key, const Operand& value,
                const CallOptions& options = {}) const;
};

// Composition.

/// Applies layers one after another.
///
///     Sequential model({Dense(64, {.activation = relu}), Dense(10)});
class RILLET_API Sequential : public Layer {
 public:
  explicit Sequential(std::vector<Layer> layers);
  explicit Sequential(std::initializer_list<Layer> layers) : Sequential(std::vector(layers)) {}

  const std::vector<Layer>& layers() const;
};

/// Gives the input to each of several layers, and merges the results.
///
///     Parallel bidirectional({LSTM(32), LSTM(32, {.reverse = true})});
class RILLET_API Parallel : public Layer {
 public:
  /// Such as `add_n`. An empty one joins the results along their last axis.
  using Merge = std::function<Tensor(const std::vector<Tensor>&)>;

  explicit Parallel(std::vector<Layer> layers, Merge merge = {});
  explicit Parallel(std::initializer_list<Layer> layers, Merge merge = {})
      : Parallel(std::vector(layers), std::move(merge)) {}
};

/// body(x) + x, or body(x) + shortcut(x).
class RILLET_API Residual : public Layer {
 public:
  explicit Residual(const Layer& body, const std::optional<Layer>& shortcut = {});
};

}  // namespace rillet
