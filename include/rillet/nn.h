// The functions that neural networks are made of. rillet/layers.h gives them variables.
#pragma once

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "rillet/operation.h"

namespace rillet {

// Activations. `sigmoid` and `tanh` are in rillet/math.h.

/// max(x, 0). Its gradient at 0 is 0.
RILLET_API Tensor relu(const Operand& x);
/// min(max(x, 0), 6).
RILLET_API Tensor relu6(const Operand& x);
/// x where it is positive, and `slope * x` elsewhere.
RILLET_API Tensor leaky_relu(const Operand& x, double slope = 0.2);
/// x where it is positive, and exp(x) - 1 elsewhere.
RILLET_API Tensor elu(const Operand& x);
/// `elu`, scaled so that it keeps a mean of 0 and a variance of 1.
RILLET_API Tensor selu(const Operand& x);
/// log(1 + exp(x)).
RILLET_API Tensor softplus(const Operand& x);
/// x / (1 + |x|).
RILLET_API Tensor softsign(const Operand& x);
/// x times the standard normal distribution function of x.
RILLET_API Tensor gelu(const Operand& x);
/// The usual approximation of `gelu` by a tanh.
RILLET_API Tensor gelu_tanh(const Operand& x);
/// x * sigmoid(x), also known as SiLU.
RILLET_API Tensor swish(const Operand& x);

/// Exponentials that add up to 1 along `axis`.
RILLET_API Tensor softmax(const Operand& logits, int64_t axis = -1);
/// The logarithm of `softmax`, without its underflow.
RILLET_API Tensor log_softmax(const Operand& logits, int64_t axis = -1);

// Convolution and pooling.

enum class DataFormat {
  channels_last,   ///< [batch, spatial..., channels]: NHWC. This one is faster.
  channels_first,  ///< [batch, channels, spatial...]: NCHW.
};

enum class Padding {
  valid,  ///< None: every window lies inside the input.
  same,   ///< As much as it takes for the output's size to be ceil(input / stride).
};

/// One number for all spatial axes, as in `2`, or one for each, as in `{2, 1}`.
class RILLET_API PerAxis {
 public:
  PerAxis(int64_t all) : values_{all} {}
  PerAxis(std::initializer_list<int64_t> each) : values_(each) {}
  PerAxis(std::vector<int64_t> each) : values_(std::move(each)) {}

  /// Throws unless there is one number, or `spatial_rank` of them.
  std::vector<int64_t> expand(int spatial_rank) const;

 private:
  std::vector<int64_t> values_;
};

struct ConvOptions {
  PerAxis strides = 1;
  Padding padding = Padding::valid;
  /// The zeros before and after each spatial axis, in place of `padding`. Not in three dimensions.
  std::vector<std::pair<int64_t, int64_t>> explicit_padding = {};
  /// How far apart the filter's taps lie.
  PerAxis dilations = 1;
  DataFormat data_format = DataFormat::channels_last;
};

/// Slides `filter`, shaped [spatial..., input channels, output channels], over `x` without
/// flipping it. A filter with fewer input channels than `x` makes a grouped convolution.
///
///     Tensor y = conv2d(images, filter, {.strides = 2, .padding = Padding::same});
RILLET_API Tensor conv1d(const Operand& x, const Operand& filter, const ConvOptions& options = {});
RILLET_API Tensor conv2d(const Operand& x, const Operand& filter, const ConvOptions& options = {});
RILLET_API Tensor conv3d(const Operand& x, const Operand& filter, const ConvOptions& options = {});

/// Convolves each channel on its own. `filter` is [height, width, channels, multiplier].
RILLET_API Tensor depthwise_conv2d(const Operand& x, const Operand& filter,
                                   const ConvOptions& options = {});
/// `depthwise_conv2d`, and then a filter [1, 1, channels * multiplier, output channels].
RILLET_API Tensor separable_conv2d(const Operand& x, const Operand& depthwise_filter,
                                   const Operand& pointwise_filter,
                                   const ConvOptions& options = {});

/// The transpose of the convolution that takes `output_shape` to the shape of `x`.
/// So `filter` is [spatial..., output channels, input channels].
RILLET_API Tensor conv1d_transpose(const Operand& x, const Operand& filter,
                                   const Operand& output_shape, const ConvOptions& options = {});
RILLET_API Tensor conv2d_transpose(const Operand& x, const Operand& filter,
                                   const Operand& output_shape, const ConvOptions& options = {});
RILLET_API Tensor conv3d_transpose(const Operand& x, const Operand& filter,
                                   const Operand& output_shape, const ConvOptions& options = {});

/// Adds one number to each channel.
RILLET_API Tensor bias_add(const Operand& x, const Operand& bias,
                           DataFormat data_format = DataFormat::channels_last);

struct PoolOptions {
  /// By default the window's size, so that windows do not overlap.
  std::optional<PerAxis> strides = {};
  Padding padding = Padding::valid;
  DataFormat data_format = DataFormat::channels_last;
};

/// The maximum of each window. As in TensorFlow, the gradient goes to the first element that
/// reaches it, but in three dimensions to all that come within 1e-5 of it.
RILLET_API Tensor max_pool1d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
RILLET_API Tensor max_pool2d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
RILLET_API Tensor max_pool3d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
/// The mean of each window, not counting padding.
RILLET_API Tensor avg_pool1d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
RILLET_API Tensor avg_pool2d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});
RILLET_API Tensor avg_pool3d(const Operand& x, const PerAxis& size,
                             const PoolOptions& options = {});

// Normalisation.

struct NormalizationOptions {
  /// Multiplies the normalised values, if it is defined.
  Tensor scale = {};
  /// Is added after that, if it is defined.
  Tensor offset = {};
  /// Is added to the variance.
  double epsilon = 1e-3;
};

/// (x - mean) / sqrt(variance + epsilon), with everything broadcast against `x`.
/// `moments` in rillet/reductions.h gives a batch's own statistics.
RILLET_API Tensor batch_normalization(const Operand& x, const Operand& mean,
                                      const Operand& variance,
                                      const NormalizationOptions& options = {});
/// The same with the mean and the variance of `x` along `axes`.
RILLET_API Tensor layer_normalization(const Operand& x, const Operand& axes,
                                      const NormalizationOptions& options = {});

struct LocalResponseOptions {
  /// How many channels on either side count as nearby.
  int64_t radius = 5;
  double bias = 1;
  double alpha = 1;
  double beta = 0.5;
};

/// x / (bias + alpha * the sum of x^2 over nearby channels)^beta, for NHWC images.
RILLET_API Tensor local_response_normalization(const Operand& x,
                                               const LocalResponseOptions& options = {});

struct L2NormalizeOptions {
  /// The least sum of squares that is divided by.
  double epsilon = 1e-12;
};

/// Scales `x` to a Euclidean norm of 1, as a whole or along `axes`.
RILLET_API Tensor l2_normalize(const Operand& x);
RILLET_API Tensor l2_normalize(const Operand& x, const Operand& axes,
                               const L2NormalizeOptions& options = {});

/// Scales `x` down to a Euclidean norm of at most `limit`, as a whole or along `axes`.
RILLET_API Tensor clip_by_norm(const Operand& x, const Operand& limit);
RILLET_API Tensor clip_by_norm(const Operand& x, const Operand& limit, const Operand& axes);
/// The Euclidean norm of all the tensors' elements together.
RILLET_API Tensor global_norm(const std::vector<Tensor>& tensors);
/// Scales all the tensors down by one factor, to a `global_norm` of at most `limit`.
RILLET_API std::vector<Tensor> clip_by_global_norm(const std::vector<Tensor>& tensors,
                                                   const Operand& limit);

struct DropoutOptions {
  /// The shape of the mask, which is broadcast against `x`. By default the shape of `x`.
  Tensor noise_shape = {};
  /// See rillet/random.h.
  std::optional<int64_t> seed = {};
};

/// Zeroes each element with probability `rate`, in [0, 1), and scales the rest by 1 / (1 - rate).
RILLET_API Tensor dropout(const Operand& x, const Operand& rate,
                          const DropoutOptions& options = {});

// Losses. They take the predictions first, and leave averaging over examples to the caller.

/// The cross-entropy of `softmax(logits)` against the distributions in `labels`, which has the
/// same shape. The last axis is dropped.
RILLET_API Tensor softmax_cross_entropy(const Operand& logits, const Operand& labels);
/// The same against class numbers, of any integer dtype and without that last axis.
/// A number that is no class is an error.
RILLET_API Tensor sparse_softmax_cross_entropy(const Operand& logits, const Operand& labels);
/// For each element, the cross-entropy of `sigmoid(logits)` against the probability in `labels`.
RILLET_API Tensor sigmoid_cross_entropy(const Operand& logits, const Operand& labels);
/// For each element, half the squared error up to an error of `delta`, and linear from there on.
RILLET_API Tensor huber_loss(const Operand& predictions, const Operand& targets, double delta = 1);
/// The mean of the squared errors, as a scalar.
RILLET_API Tensor mean_squared_error(const Operand& predictions, const Operand& targets);
/// The mean of the absolute errors, as a scalar.
RILLET_API Tensor mean_absolute_error(const Operand& predictions, const Operand& targets);
/// Half the sum of squares, as a scalar.
RILLET_API Tensor l2_loss(const Operand& x);

// Looking up and ranking.

class Variable;

struct EmbeddingOptions {
  /// Rows with a greater Euclidean norm are scaled down to this one.
  std::optional<double> max_norm = {};
};

/// The rows of `table` with these numbers. A variable gets a sparse gradient.
RILLET_API Tensor embedding_lookup(const Operand& table, const Operand& ids,
                                   const EmbeddingOptions& options = {});
RILLET_API Tensor embedding_lookup(const Variable& table, const Operand& ids,
                                   const EmbeddingOptions& options = {});

struct TopKResult {
  /// In descending order.
  Tensor values;
  /// int32. Of equal values, the earlier comes first.
  Tensor indices;
};

/// The `k` greatest elements along the last axis.
RILLET_API TopKResult top_k(const Operand& x, const Operand& k);
/// Whether each row's target class is among its `k` greatest predictions. Ties count as in.
RILLET_API Tensor in_top_k(const Operand& predictions, const Operand& targets, const Operand& k);

}  // namespace rillet
