#include "rillet/nn.h"

#include <numbers>

#include "core/check.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/gradients.h"
#include "rillet/math.h"
#include "rillet/random.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

/// Applies an op that works along the last axis to any other.
Tensor along_axis(const char* op, const Operand& x, int64_t axis) {
  if (axis == -1 || (x.rank() > 0 && normalize_axis(axis, x.rank()) == x.rank() - 1)) {
    return call(op, {x});
  }
  const Tensor rank = rank_of(x);
  const Tensor axes = range(rank);
  const Tensor chosen = axis < 0 ? gather(axes, rank + axis) : gather(axes, axis);
  const Tensor swap = where(axes == chosen, rank - 1, where(axes == rank - 1, chosen, axes));
  return transpose(call(op, {transpose(x, swap)}), swap);
}

Tensor all_but_last(const Tensor& shape) {
  return call("StridedSlice", {shape, Ints{0}, Ints{-1}, Ints{1}});
}

Tensor as_matrix(const Operand& x) {
  if (x.rank() == 2) return x.tensor();
  return reshape(x, stack({prod(all_but_last(shape_of(x))), dim_of(x, -1)}));
}

/// Undoes `as_matrix(logits)` for one number per row.
Tensor per_example(const Tensor& losses, const Operand& logits) {
  return logits.rank() == 2 ? losses : reshape(losses, all_but_last(shape_of(logits)));
}

Tensor as_indices(const Operand& x) {
  require(is_integer(x.dtype()), "class and row numbers must be integers, got {}", x.dtype());
  return x.dtype() == DType::int32 ? x.tensor() : cast(x, DType::int64);
}

Tensor limited(const Tensor& rows, const Operand& ids, const EmbeddingOptions& options) {
  if (!options.max_norm) return rows;
  return clip_by_norm(rows, *options.max_norm, range(rank_of(ids), rank_of(rows)));
}

/// Where it is zero, the square root has no slope, so a one stands in.
Tensor root_with_finite_gradient(const Tensor& squares) {
  const Tensor positive = squares > 0;
  return where(positive, sqrt(where(positive, squares, 1)), squares);
}

}  // namespace

Tensor relu(const Operand& x) { return call("Relu", {x}); }
Tensor relu6(const Operand& x) { return call("Relu6", {x}); }
Tensor leaky_relu(const Operand& x, double slope) {
  return call("LeakyRelu", {x}, {{"alpha", slope}});
}
Tensor elu(const Operand& x) { return call("Elu", {x}); }
Tensor selu(const Operand& x) { return call("Selu", {x}); }
Tensor softplus(const Operand& x) { return call("Softplus", {x}); }
Tensor softsign(const Operand& x) { return call("Softsign", {x}); }
Tensor gelu(const Operand& x) { return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2))); }

Tensor gelu_tanh(const Operand& x) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + tanh(kRootOfTwoOverPi * (x + 0.044715 * square(x) * x)));
}

Tensor swish(const Operand& x) { return x * sigmoid(x); }

Tensor softmax(const Operand& logits, int64_t axis) { return along_axis("Softmax", logits, axis); }

Tensor log_softmax(const Operand& logits, int64_t axis) {
  return along_axis("LogSoftmax", logits, axis);
}

Tensor bias_add(const Operand& x, const Operand& bias, DataFormat data_format) {
  return call("BiasAdd", {x, bias},
              {{"data_format", data_format == DataFormat::channels_first ? "NCHW" : "NHWC"}});
}

Tensor batch_normalization(const Operand& x, const Operand& mean, const Operand& variance,
                           const NormalizationOptions& options) {
  Tensor factor = rsqrt(variance.tensor_like(x.dtype()) + options.epsilon);
  if (options.scale.defined()) factor *= options.scale;
  const Tensor normalized = (x - mean) * factor;
  return options.offset.defined() ? normalized + options.offset : normalized;
}

Tensor layer_normalization(const Operand& x, const Operand& axes,
                           const NormalizationOptions& options) {
  const Tensor average = mean(x, axes, {.keep_dims = true});
  const Tensor spread = mean(squared_difference(x, average), axes, {.keep_dims = true});
  return batch_normalization(x, average, spread, options);
}

Tensor local_response_normalization(const Operand& x, const LocalResponseOptions& options) {
  return call("LRN", {x},
              {{"depth_radius", options.radius},
               {"bias", options.bias},
               {"alpha", options.alpha},
               {"beta", options.beta}});
}

Tensor l2_normalize(const Operand& x) { return l2_normalize(x, all_axes(x)); }

Tensor l2_normalize(const Operand& x, const Operand& axes, const L2NormalizeOptions& options) {
  return x * rsqrt(maximum(sum(square(x), axes, {.keep_dims = true}), options.epsilon));
}

Tensor clip_by_norm(const Operand& x, const Operand& limit) {
  return clip_by_norm(x, limit, all_axes(x));
}

Tensor clip_by_norm(const Operand& x, const Operand& limit, const Operand& axes) {
  const Tensor length = root_with_finite_gradient(sum(square(x), axes, {.keep_dims = true}));
  return x * limit / maximum(length, limit);
}

Tensor global_norm(const std::vector<Tensor>& tensors) {
  require(!tensors.empty(), "a global norm needs at least one tensor");
  std::vector<Tensor> halves;
  halves.reserve(tensors.size());
  for (const Tensor& tensor : tensors) halves.push_back(cast(l2_loss(tensor), tensors[0].dtype()));
  return root_with_finite_gradient(2 * add_n(halves));
}

std::vector<Tensor> clip_by_global_norm(const std::vector<Tensor>& tensors, const Operand& limit) {
  const Tensor factor = limit / maximum(global_norm(tensors), limit);
  std::vector<Tensor> clipped = tensors;
  for (Tensor& tensor : clipped) tensor *= cast(factor, tensor.dtype());
  return clipped;
}

Tensor dropout(const Operand& x, const Operand& rate, const DropoutOptions& options) {
  require(is_floating(x.dtype()), "dropout needs a floating tensor, got {}", x.dtype());
  const Tensor probability = rate.tensor_like(x.dtype());
  if (const Array* known = constant_value(probability)) {
    const double value = known->to_double();
    require(value >= 0 && value < 1, "the dropout rate must be in [0, 1), got {}", value);
    if (value == 0) return x.tensor();
  }
  const Tensor noise =
      random_uniform(options.noise_shape.defined() ? options.noise_shape : shape_of(x),
                     {.dtype = x.dtype(), .seed = options.seed});
  return where(noise >= probability, x * (1 / (1 - probability)), 0);
}

Tensor softmax_cross_entropy(const Operand& logits, const Operand& labels) {
  require(logits.shape().is_compatible_with(labels.shape()),
          "the logits and the labels must have one shape, got {} and {}", logits.shape(),
          labels.shape());
  return per_example(call("SoftmaxCrossEntropyWithLogits", {as_matrix(logits), as_matrix(labels)}),
                     logits);
}

Tensor sparse_softmax_cross_entropy(const Operand& logits, const Operand& labels) {
  require(logits.rank() != 0 &&
              labels.shape().is_compatible_with(logits.shape().slice(0, logits.rank() - 1)),
          "the labels must have the shape of the logits without their last axis, got {} and {}",
          labels.shape(), logits.shape());
  const Tensor classes =
      labels.rank() == 1 ? as_indices(labels) : reshape(as_indices(labels), {-1});
  return per_example(call("SparseSoftmaxCrossEntropyWithLogits", {as_matrix(logits), classes}),
                     logits);
}

Tensor sigmoid_cross_entropy(const Operand& logits, const Operand& labels) {
  return softplus(logits) - logits * labels;
}

Tensor huber_loss(const Operand& predictions, const Operand& targets, double delta) {
  const Tensor error = abs(predictions - targets);
  return where(error <= delta, 0.5 * square(error), delta * (error - 0.5 * delta));
}

Tensor mean_squared_error(const Operand& predictions, const Operand& targets) {
  return mean(squared_difference(predictions, targets));
}

Tensor mean_absolute_error(const Operand& predictions, const Operand& targets) {
  return mean(abs(predictions - targets));
}

Tensor l2_loss(const Operand& x) { return call("L2Loss", {x}); }

Tensor embedding_lookup(const Operand& table, const Operand& ids, const EmbeddingOptions& options) {
  return limited(gather(table, as_indices(ids)), ids, options);
}

Tensor embedding_lookup(const Variable& table, const Operand& ids,
                        const EmbeddingOptions& options) {
  return limited(
      call("ResourceGather", {table.handle(), as_indices(ids)}, {{"dtype", table.dtype()}}), ids,
      options);
}

TopKResult top_k(const Operand& x, const Operand& k) {
  const Operation top = operation("TopKV2", {x, k});
  return {top.output(0), top.output(1)};
}

Tensor in_top_k(const Operand& predictions, const Operand& targets, const Operand& k) {
  const Tensor classes = as_indices(targets);
  return call("InTopKV2", {cast(predictions, DType::float32), classes, cast(k, classes.dtype())});
}

}  // namespace rillet
