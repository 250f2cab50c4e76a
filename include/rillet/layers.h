// Ready-made layers. Their variables have Keras's layouts and order, and their options Keras's
// defaults.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "rillet/image.h"
#include "rillet/layer.h"
#include "rillet/math.h"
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

/// activation(einsum(equation, x, kernel) + bias). `output` has the sizes of the result's axes
/// after the batch, of which those that `x` gives may be unknown. The bias spans the axes in
/// `bias_labels`.
///
///     EinsumDense heads("btf,fhs->bths", {kUnknownDim, 8, 64}, "hs");
class RILLET_API EinsumDense : public Layer {
 public:
  EinsumDense(const std::string& equation, const Shape& output, const std::string& bias_labels = {},
              const DenseOptions& options = {});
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
  /// Pads before each axis, so that no output sees a later input. `padding` must be `valid`.
  bool causal = false;
  /// For a transposed convolution, chooses among the sizes that would give the input's.
  std::optional<PerAxis> output_padding = {};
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
/// [size..., channels, multiplier].
class RILLET_API DepthwiseConv1D : public Layer {
 public:
  DepthwiseConv1D(int64_t multiplier, const PerAxis& size, const ConvLayerOptions& options = {});
};
class RILLET_API DepthwiseConv2D : public Layer {
 public:
  DepthwiseConv2D(int64_t multiplier, const PerAxis& size, const ConvLayerOptions& options = {});
};

/// A depthwise convolution, and then one of size 1. The variables are both kernels and the bias.
class RILLET_API SeparableConv1D : public Layer {
 public:
  SeparableConv1D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {},
                  int64_t multiplier = 1);
};
class RILLET_API SeparableConv2D : public Layer {
 public:
  SeparableConv2D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {},
                  int64_t multiplier = 1);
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

/// x where it is positive, and `alpha * x` elsewhere. The variable alpha has the shape of an
/// example, with size 1 along `shared_axes`.
class RILLET_API PReLU : public Layer {
 public:
  explicit PReLU(const std::vector<int64_t>& shared_axes = {});
};

// Pooling and reshaping. Layers without a `DataFormat` take their channels last.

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

/// Pools each spatial axis to the given size. Of n inputs and m outputs, output i covers the inputs
/// from floor(i n / m) up to ceil((i + 1) n / m). The input's sizes must be known.
class RILLET_API AdaptiveMaxPool : public Layer {
 public:
  explicit AdaptiveMaxPool(const PerAxis& size);
};
class RILLET_API AdaptiveAvgPool : public Layer {
 public:
  explicit AdaptiveAvgPool(const PerAxis& size);
};

/// Before and after each spatial axis.
using Margins = std::vector<std::pair<int64_t, int64_t>>;

class RILLET_API ZeroPadding : public Layer {
 public:
  explicit ZeroPadding(const Margins& margins);
};
class RILLET_API Cropping : public Layer {
 public:
  explicit Cropping(const Margins& margins);
};

/// Multiplies the size of each spatial axis. Any method but `nearest` needs two of them.
class RILLET_API UpSampling : public Layer {
 public:
  explicit UpSampling(const PerAxis& factors, ResizeMethod method = ResizeMethod::nearest);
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
  /// Leaves out of the statistics what the call's mask hides.
  bool use_mask = false;
  /// The moving variance follows the batch's times n / (n - 1).
  bool unbiased = false;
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

/// Divides each example by its root mean square. Its variable is gamma, and `center` does not
/// apply.
class RILLET_API RMSNormalization : public Layer {
 public:
  explicit RMSNormalization(const LayerNormalizationOptions& options = {});
};

/// Normalises each example's channels in `groups` groups, over all its other axes too. -1 gives
/// each channel a group. The one axis in the options is that of the channels.
class RILLET_API GroupNormalization : public Layer {
 public:
  explicit GroupNormalization(int64_t groups, const LayerNormalizationOptions& options = {});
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

/// The dropout that keeps the mean and the variance after `selu`.
class RILLET_API AlphaDropout : public Layer {
 public:
  explicit AlphaDropout(double rate, const DropoutLayerOptions& options = {});
};

/// In training, multiplies by normal noise of mean 1 and variance rate / (1 - rate).
class RILLET_API GaussianDropout : public Layer {
 public:
  explicit GaussianDropout(double rate, const DropoutLayerOptions& options = {});
};

/// In training, adds normal noise.
class RILLET_API GaussianNoise : public Layer {
 public:
  explicit GaussianNoise(double stddev, const DropoutLayerOptions& options = {});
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
  /// By default "lstm", "gru" and so on.
  std::string name = {};
  /// Of the candidate and the output, and of the gates.
  Activation activation = [](const Operand& x) { return tanh(x); };
  Activation gate_activation = [](const Operand& x) { return sigmoid(x); };
  /// The shares of the input and of the state that training drops, alike at every step.
  double dropout = 0;
  double recurrent_dropout = 0;
  /// For a GRU. Otherwise the state is reset before the product, and the bias has one row.
  bool reset_after = true;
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
  friend class SimpleRNN;
  friend class ConvLSTM;
  explicit Recurrent(std::shared_ptr<Definition> definition) : Layer(std::move(definition)) {}
};

/// Long short-term memory. The last axis of each variable holds the input gate, the forget gate,
/// the candidate and the output gate. The forget gate's bias starts 1 higher.
class RILLET_API LSTM : public Recurrent {
 public:
  explicit LSTM(int64_t units, const RecurrentOptions& options = {});
};

/// Gated recurrent units. The last axis of each variable holds the
/// update gate, the reset gate and the candidate. The bias has a row for each kernel.
class RILLET_API GRU : public Recurrent {
 public:
  explicit GRU(int64_t units, const RecurrentOptions& options = {});
};

/// h = activation(x * kernel + h * recurrent kernel + bias).
class RILLET_API SimpleRNN : public Recurrent {
 public:
  explicit SimpleRNN(int64_t units, const RecurrentOptions& options = {});
};

/// An LSTM of [batch, time, spatial..., channels] whose products are convolutions. `size` has a
/// number for each spatial axis, and `geometry` is that of the input's convolution.
class RILLET_API ConvLSTM : public Recurrent {
 public:
  ConvLSTM(int64_t filters, const std::vector<int64_t>& size, const ConvOptions& geometry = {},
           const RecurrentOptions& options = {});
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
  /// Fewer heads for keys and values, each of which serves a group of the queries' heads.
  std::optional<int64_t> key_heads = {};
  /// Hides from each position those that are this far from it, or further.
  std::optional<int64_t> window = {};
  /// Multiplies each head's result by a sigmoid of the query, whose variables follow the key's.
  bool gated = false;
  /// A query from which all keys are hidden weighs them by 0, instead of equally.
  bool zero_if_all_hidden = false;
};

struct AttentionResult {
  Tensor output;
  /// [batch, heads, queries, keys], without the heads if the layer has none.
  Tensor weights;
};

/// Scaled dot-product attention. As a plain layer, a sequence attends to itself. The variables are
/// a kernel, [features, heads, size], and a bias for each of query, key and value, and then the
/// output's, whose kernel is [heads, value size, output size].
class RILLET_API MultiHeadAttention : public Layer {
 public:
  MultiHeadAttention(int64_t heads, int64_t key_size, const AttentionOptions& options = {});

  /// Attends from one sequence to another. The mask is [batch, keys] or [batch, queries, keys].
  Tensor attend(const Operand& query, const Operand& key, const Operand& value,
                const CallOptions& options = {}) const {
    return attend_with_weights(query, key, value, options).output;
  }
  AttentionResult attend_with_weights(const Operand& query, const Operand& key,
                                      const Operand& value, const CallOptions& options = {}) const;
};

/// How `PlainAttention` compares a query with a key. The variables are in brackets.
enum class AttentionScore {
  dot,       ///< [scale] * sum(query * key), after Luong.
  concat,    ///< [weight] * sum(tanh([scale] * (query + key))).
  additive,  ///< sum([scale for each feature] * tanh(query + key)), after Bahdanau.
};

/// Attention without heads or projections. Of the options, those on hiding and dropout apply.
class RILLET_API PlainAttention : public Layer {
 public:
  explicit PlainAttention(AttentionScore score = AttentionScore::dot, bool scaled = false,
                          const AttentionOptions& options = {});

  AttentionResult attend(const Operand& query, const Operand& key, const Operand& value,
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

/// Applies a layer to each step of [batch, time, ...].
class RILLET_API TimeDistributed : public Layer {
 public:
  explicit TimeDistributed(const Layer& layer);
};

/// body(x) + x, or body(x) + shortcut(x).
class RILLET_API Residual : public Layer {
 public:
  explicit Residual(const Layer& body, const std::optional<Layer>& shortcut = {});
};

}  // namespace rillet
