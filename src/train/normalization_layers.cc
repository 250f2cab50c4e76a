// Batch, layer, RMS and group normalisation.
#include "core/check.h"
#include "rillet/array.h"
#include "rillet/gradients.h"
#include "rillet/graph.h"
#include "rillet/layers.h"
#include "rillet/math.h"
#include "rillet/reductions.h"
#include "train/layer_parts.h"

namespace rillet {
namespace {

/// A normalisation whose variables span some of the input's axes.
template <class Options>
class Normalization : public Layer::Definition {
 public:
  explicit Normalization(const Options& options) : Definition(options.name), options_(options) {
    require(options.epsilon >= 0, "the layer '{}' cannot have a negative epsilon, got {}", name(),
            options.epsilon);
  }

 protected:
  const Options& options() const { return options_; }

  /// Returns the shape that the variables have.
  Shape add_weights(DType dtype, const Shape& input, const Ints& axes) {
    spread_shape_.assign(std::max(input.rank(), 0), 1);
    std::vector<bool> spanned(spread_shape_.size());
    for (const int64_t axis : axes) {
      const int64_t size = known_size(input, axis);
      spread_shape_[normalize_axis(axis, input.rank())] = size;
      spanned[normalize_axis(axis, input.rank())] = true;
    }
    Shape shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (spanned[axis]) shape.push_back(input[axis]);
    }
    if (options_.scale) gamma_ = add_weight("gamma", dtype, shape, initializers::ones());
    if (options_.center) beta_ = add_weight("beta", dtype, shape, initializers::zeros());
    return shape;
  }

  /// Lets values that are shaped as the variables broadcast against the input.
  Tensor spread(const Tensor& values) const { return reshape(values, spread_shape_); }

  /// Also refuses an input that would merely broadcast against the variables.
  NormalizationOptions weights_for(const Tensor& x) const {
    Shape expected = spread_shape_;
    for (int axis = 0; axis < expected.rank(); ++axis) {
      if (expected[axis] == 1) expected[axis] = kUnknownDim;
    }
    require(x.shape().is_compatible_with(expected), "the layer '{}' was built for {}, got {}",
            name(), expected, x.shape());
    return {.scale = gamma_ ? spread(read(*gamma_)) : Tensor(),
            .offset = beta_ ? spread(read(*beta_)) : Tensor(),
            .epsilon = options_.epsilon};
  }

  bool is_frozen() const {
    if (!gamma_ && !beta_) return was_frozen();
    return !(gamma_ && gamma_->trainable()) && !(beta_ && beta_->trainable());
  }

 private:
  Options options_;
  Ints spread_shape_;
  std::optional<Variable> gamma_;
  std::optional<Variable> beta_;
};

class BatchNorm : public Normalization<BatchNormalizationOptions> {
 public:
  explicit BatchNorm(const BatchNormalizationOptions& options) : Normalization(options) {
    require(options.momentum >= 0 && options.momentum <= 1,
            "the momentum of the layer '{}' must be in [0, 1], got {}", name(), options.momentum);
  }

  void build(DType dtype, const Shape& input) override {
    const Shape shape = add_weights(dtype, input, {options().axis});
    mean_ = add_state("moving_mean", dtype, shape, initializers::zeros());
    variance_ = add_state("moving_variance", dtype, shape, initializers::ones());
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (axis != normalize_axis(options().axis, input.rank())) batch_axes_.push_back(axis);
    }
  }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    const NormalizationOptions weights = weights_for(x);
    const Moments used = options.training && !is_frozen()
                             ? learn_from(x, options.mask)
                             : Moments{cast(*mean_, x.dtype()), cast(*variance_, x.dtype())};
    return batch_normalization(x, spread(used.mean), spread(used.variance), weights);
  }

 private:
  Moments learn_from(const Tensor& x, const Tensor& mask) const {
    const auto follow = [kept = options().momentum](const Variable& average, const Tensor& fresh) {
      return average.assign(kept * average +
                            (1 - kept) * cast(stop_gradient(fresh), average.dtype()));
    };
    const bool is_masked = options().use_mask && mask.defined();
    const Moments batch = is_masked ? masked_moments(x, mask) : moments(x, batch_axes_);
    Tensor variance = batch.variance;
    if (options().unbiased) {
      const Tensor count = cast(num_elements(x) / num_elements(variance), x.dtype());
      variance *= count / maximum(count - 1, 1);
    }
    return {after({follow(*mean_, batch.mean)}, batch.mean),
            after({follow(*variance_, variance)}, batch.variance)};
  }

  Moments masked_moments(const Tensor& x, const Tensor& mask) const {
    const Tensor shown = broadcast_to(expand_dims(mask, -1), shape_of(x));
    const Tensor count = maximum(sum(cast(shown, x.dtype()), batch_axes_), 1);
    const Tensor mean = sum(where(shown, x, 0), batch_axes_) / count;
    return {mean, sum(square(where(shown, x - spread(mean), 0)), batch_axes_) / count};
  }

  Ints batch_axes_;
  std::optional<Variable> mean_;
  std::optional<Variable> variance_;
};

class LayerNorm : public Normalization<LayerNormalizationOptions> {
 public:
  using Normalization::Normalization;

  void build(DType dtype, const Shape& input) override {
    require(!options().axes.empty(), "the layer '{}' needs an axis to normalise", name());
    add_weights(dtype, input, options().axes);
  }
  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    return layer_normalization(x, options().axes, weights_for(x));
  }
};

class RmsNorm : public LayerNorm {
 public:
  using LayerNorm::LayerNorm;

  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    const Tensor scale = weights_for(x).scale;
    const Tensor y =
        x * rsqrt(mean(square(x), options().axes, {.keep_dims = true}) + options().epsilon);
    return scale.defined() ? y * scale : y;
  }
};

LayerNormalizationOptions uncentred(LayerNormalizationOptions options) {
  options.center = false;
  return options;
}

class GroupNorm : public Normalization<LayerNormalizationOptions> {
 public:
  GroupNorm(int64_t groups, const LayerNormalizationOptions& options)
      : Normalization(options), groups_(groups) {}

  void build(DType dtype, const Shape& input) override {
    require(options().axes.size() == 1, "the layer '{}' needs one axis, got {}", name(),
            to_string(options().axes));
    const int64_t channels = add_weights(dtype, input, options().axes)[0];
    if (groups_ == -1) groups_ = channels;
    require(groups_ > 0 && channels % groups_ == 0,
            "the layer '{}' cannot split {} channels into {} groups", name(), channels, groups_);
  }

  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    const int axis = normalize_axis(options().axes[0], x.rank());
    std::vector<Tensor> sizes = sizes_of(x, 0, x.rank());
    std::vector<Tensor> grouped = sizes;
    grouped[axis] = constant(x.shape()[axis] / groups_, DType::int32);
    grouped.insert(grouped.begin() + axis, constant(groups_, DType::int32));
    Ints within;
    for (int i = 1; i <= x.rank(); ++i) {
      if (i != axis) within.push_back(i);
    }
    const NormalizationOptions weights = weights_for(x);
    Tensor y = reshape_to(
        layer_normalization(reshape_to(x, grouped), within, {.epsilon = weights.epsilon}), sizes);
    if (weights.scale.defined()) y *= weights.scale;
    return weights.offset.defined() ? y + weights.offset : y;
  }

 private:
  int64_t groups_;
};

}  // namespace

BatchNormalization::BatchNormalization(const BatchNormalizationOptions& options)
    : Layer(std::make_shared<BatchNorm>(options)) {}

LayerNormalization::LayerNormalization(const LayerNormalizationOptions& options)
    : Layer(std::make_shared<LayerNorm>(options)) {}

RMSNormalization::RMSNormalization(const LayerNormalizationOptions& options)
    : Layer(std::make_shared<RmsNorm>(uncentred(options))) {}

GroupNormalization::GroupNormalization(int64_t groups, const LayerNormalizationOptions& options)
    : Layer(std::make_shared<GroupNorm>(groups, options)) {}

}  // namespace rillet
