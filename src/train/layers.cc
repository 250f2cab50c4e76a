#include "rillet/layers.h"

#include <mutex>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet {
namespace {

class Stateless : public Layer::Definition {
 public:
  explicit Stateless(std::function<Tensor(const Tensor&)> function)
      : function_(std::move(function)) {}

  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    return function_(x);
  }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

/// A linear map by a kernel, then a bias and an activation.
template <class Options>
class Affine : public Layer::Definition {
 public:
  Affine(int64_t outputs, Options options) : outputs_(outputs), options_(std::move(options)) {
    require(outputs > 0, "the layer '{}' needs at least one output, got {}", options_.name,
            outputs);
  }

  std::vector<Variable> variables() const override { return variables_; }

 protected:
  const Options& options() const { return options_; }
  const Variable& kernel() const { return variables_[0]; }

  int64_t known_inputs(const Shape& input, int axis) const {
    require(input.rank() >= 2 && input.dim(axis) != kUnknownDim,
            "the layer '{}' needs a batch of inputs with a known size along axis {}, got {}",
            options_.name, axis, input);
    return input.dim(axis);
  }

  /// `inputs` is the kernel's shape without its last axis.
  void make_variables(DType dtype, const Shape& inputs) {
    require(is_floating(dtype), "the layer '{}' needs a floating input, got {}", options_.name,
            dtype);
    const auto make = [&](const char* role, const Initializer& initializer, const Shape& shape) {
      return Variable(ensure_shape(initializer(shape, dtype), shape),
                      {.name = options_.name + role});
    };
    variables_ = {make("/kernel", options_.kernel_initializer, inputs.concat({outputs_}))};
    if (options_.use_bias)
      variables_.push_back(make("/bias", options_.bias_initializer, {outputs_}));
  }

  Tensor finish(Tensor y, DataFormat format = DataFormat::channels_last) const {
    if (options_.use_bias) y = bias_add(y, variables_[1], format);
    return options_.activation ? options_.activation(y) : y;
  }

 private:
  int64_t outputs_;
  Options options_;
  std::vector<Variable> variables_;
};

class DenseDefinition : public Affine<DenseOptions> {
 public:
  using Affine::Affine;

  void build(DType dtype, const Shape& input) override {
    make_variables(dtype, {known_inputs(input, -1)});
  }
  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    return finish(matmul(x, kernel()));
  }
};

class Conv2DDefinition : public Affine<ConvLayerOptions> {
 public:
  Conv2DDefinition(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
      : Affine(filters, options), size_(size.expand(2)) {
    require(size_[0] > 0 && size_[1] > 0, "the layer '{}' needs a positive size, got {}",
            options.name, size_);
  }

  void build(DType dtype, const Shape& input) override {
    const int64_t groups = options().groups;
    const int64_t channels =
        known_inputs(input, options().data_format == DataFormat::channels_first ? 1 : -1);
    require(groups > 0 && channels % groups == 0,
            "the layer '{}' cannot split {} channels into {} groups", options().name, channels,
            groups);
    make_variables(dtype, size_.concat({channels / groups}));
  }

  Tensor call(const Tensor& x, const CallOptions& /*options*/) const override {
    const ConvOptions geometry = {.strides = options().strides,
                                  .padding = options().padding,
                                  .dilations = options().dilations,
                                  .data_format = options().data_format};
    return finish(conv2d(x, kernel(), geometry), geometry.data_format);
  }

 private:
  Shape size_;
};

class Chain : public Layer::Definition {
 public:
  explicit Chain(std::vector<Layer> layers) : layers_(std::move(layers)) {}

  const std::vector<Layer>& layers() const { return layers_; }

  Tensor call(const Tensor& x, const CallOptions& options) const override {
    Tensor y = x;
    for (const Layer& layer : layers_) y = layer(y, options);
    return y;
  }

  std::vector<Variable> variables() const override {
    std::vector<Variable> all;
    for (const Layer& layer : layers_) {
      for (const Variable& variable : layer.variables()) all.push_back(variable);
    }
    return all;
  }

 private:
  std::vector<Layer> layers_;
};

Tensor flatten_examples(const Tensor& x) {
  require(x.rank() != 0, "Flatten needs a batch axis, got a scalar");
  // A constant width stays known to the next layer, whatever the batch size.
  const int64_t width = x.shape().slice(1, x.rank()).num_elements();
  if (width > 0) return reshape(x, {-1, width});
  return reshape(x, stack({dim_of(x, 0), prod(slice(shape_of(x), {1}, {-1}))}));
}

}  // namespace

Layer::Definition::~Definition() = default;
void Layer::Definition::build(DType /*dtype*/, const Shape& /*input*/) {}
std::vector<Variable> Layer::Definition::variables() const { return {}; }

struct Layer::State {
  std::shared_ptr<Definition> definition;
  std::mutex mutex;
  bool built = false;
};

Layer::Layer(std::shared_ptr<Definition> definition) : state_(std::make_shared<State>()) {
  require(definition != nullptr, "a layer needs a definition");
  state_->definition = std::move(definition);
}

Layer Layer::from_function(std::function<Tensor(const Tensor&)> function) {
  return Layer(std::make_shared<Stateless>(std::move(function)));
}

const Layer::Definition& Layer::definition() const { return *state_->definition; }

Tensor Layer::operator()(const Operand& x, const CallOptions& options) const {
  if (const std::lock_guard lock(state_->mutex); !state_->built) {
    const EagerScope eager;
    state_->definition->build(x.dtype(), x.shape());
    state_->built = true;
  }
  return definition().call(x.tensor(), options);
}

std::vector<Variable> Layer::variables() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<Variable> distinct;
  for (const Variable& variable : definition().variables()) {
    const auto same = [&](const Variable& other) { return variable.is_same(other); };
    if (std::none_of(distinct.begin(), distinct.end(), same)) distinct.push_back(variable);
  }
  return distinct;
}

std::vector<Variable> Layer::trainable_variables() const {
  std::vector<Variable> result = variables();
  std::erase_if(result, [](const Variable& variable) { return !variable.trainable(); });
  return result;
}

Dense::Dense(int64_t units, const DenseOptions& options)
    : Layer(std::make_shared<DenseDefinition>(units, options)) {}

Conv2D::Conv2D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options)
    : Layer(std::make_shared<Conv2DDefinition>(filters, size, options)) {}

MaxPool2D::MaxPool2D(const PerAxis& size, const PoolOptions& options)
    : Layer([=](const Tensor& x) { return max_pool2d(x, size, options); }) {}

AvgPool2D::AvgPool2D(const PerAxis& size, const PoolOptions& options)
    : Layer([=](const Tensor& x) { return avg_pool2d(x, size, options); }) {}

Flatten::Flatten() : Layer(flatten_examples) {}

Sequential::Sequential(std::vector<Layer> layers)
    : Layer(std::make_shared<Chain>(std::move(layers))) {}

const std::vector<Layer>& Sequential::layers() const {
  return static_cast<const Chain&>(definition()).layers();
}

}  // namespace rillet
