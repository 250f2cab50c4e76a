// Batch and layer normalisation, and dropout.
#include "core/check.h"
#include "rillet/array.h"
#include "rillet/gradients.h"
#include "rillet/graph.h"
#include "rillet/layers.h"
#include "rillet/math.h"
#include "rillet/random.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

/// `value`, but in a graph only once `updates` have run. So whatever needs it also runs them.
Tensor after(const std::vector<Operation>& updates, const Tensor& value) {
  const ControlDependencies dependencies(updates);
  return identity(value);
}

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
    return {.scale = gamma_ ? spread(*gamma_) : Tensor(),
            .offset = beta_ ? spread(*beta_) : Tensor(),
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
    const Moments used =
        options.training && !is_frozen() ? learn_from(x) : Moments{*mean_, *variance_};
    return batch_normalization(x, spread(used.mean), spread(used.variance), weights);
  }

 private:
  Moments learn_from(const Tensor& x) const {
    const auto follow = [kept = options().momentum](const Variable& average, const Tensor& fresh) {
      return after({average.assign(kept * average + (1 - kept) * stop_gradient(fresh))}, fresh);
    };
    const Moments batch = moments(x, batch_axes_);
    return {follow(*mean_, batch.mean), follow(*variance_, batch.variance)};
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

class Dropping : public Layer::Definition {
 public:
  Dropping(double rate, const DropoutLayerOptions& options)
      : Definition(options.name), rate_(rate), options_(options) {
    require(rate >= 0 && rate < 1, "the dropout rate must be in [0, 1), got {}", rate);
  }

  void build(DType dtype, const Shape& /*input*/) override {
    require(is_floating(dtype), "the layer '{}' needs a floating input, got {}", name(), dtype);
    const int64_t seed =
        options_.seed ? *options_.seed : random_integers(Shape(), 0, INT32_MAX).item<int32_t>();
    seed_ = add_state("seed", DType::int64, {2},
                      initializers::constant(Tensor::of<int64_t>({seed, 0})));
  }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    if (!options.training || rate_ == 0) return x;
    const Tensor seed = seed_->read();
    const Tensor noise =
        stateless::random_uniform(noise_shape(x), after({seed_->assign_add({0, 1})}, seed));
    return where(noise >= rate_, x * (1 / (1 - rate_)), 0);
  }

 private:
  Tensor noise_shape(const Tensor& x) const {
    if (options_.shared_axes.empty()) return shape_of(x);
    require(x.shape().has_rank(), "the layer '{}' needs an input of known rank", name());
    std::vector<bool> shared(x.rank());
    for (const int64_t axis : options_.shared_axes) shared[normalize_axis(axis, x.rank())] = true;
    return where(Tensor::of(shared), 1, shape_of(x));
  }

  double rate_;
  DropoutLayerOptions options_;
  std::optional<Variable> seed_;
};

}  // namespace

BatchNormalization::BatchNormalization(const BatchNormalizationOptions& options)
    : Layer(std::make_shared<BatchNorm>(options)) {}

LayerNormalization::LayerNormalization(const LayerNormalizationOptions& options)
    : Layer(std::make_shared<LayerNorm>(options)) {}

Dropout::Dropout(double rate, const DropoutLayerOptions& options)
    : Layer(std::make_shared<Dropping>(rate, options)) {}

}  // namespace rillet
