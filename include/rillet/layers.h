// Layers: functions of a tensor that own their variables.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "rillet/initializers.h"
#include "rillet/nn.h"
#include "rillet/variable.h"

namespace rillet {

struct CallOptions {
  /// Whether the call is part of a training step, for layers that then behave differently.
  bool training = false;
};

/// Any layer. Copies share the variables, so `Dense` and the others convert to `Layer` without
/// loss. A layer makes its variables on its first call, from the input's dtype and shape. That call
/// may be eager, traced or part of a graph.
class RILLET_API Layer {
 public:
  /// What a kind of layer does. Derive from it to write your own.
  class RILLET_API Definition {
   public:
    virtual ~Definition();

    /// Makes the variables. It runs once, eagerly. Dimensions of `input` may be unknown.
    virtual void build(DType dtype, const Shape& input);
    virtual Tensor call(const Tensor& x, const CallOptions& options) const = 0;
    virtual std::vector<Variable> variables() const;
  };

  explicit Layer(std::shared_ptr<Definition> definition);

  /// A layer without variables, such as `relu` or a lambda.
  template <class Callable>
    requires(!std::is_base_of_v<Layer, Callable> &&
             std::is_invocable_r_v<Tensor, Callable, const Tensor&>)
  Layer(Callable function) : Layer(from_function(std::move(function))) {}

  Tensor operator()(const Operand& x, const CallOptions& options = {}) const;

  /// Each variable once, in the order of the layers. Empty before the first call.
  std::vector<Variable> variables() const;
  std::vector<Variable> trainable_variables() const;

 protected:
  const Definition& definition() const;

 private:
  struct State;
  static Layer from_function(std::function<Tensor(const Tensor&)> function);

  std::shared_ptr<State> state_;
};

/// Such as `relu`. An empty one leaves its input as it is.
using Activation = std::function<Tensor(const Operand&)>;

struct DenseOptions {
  Activation activation = {};
  bool use_bias = true;
  Initializer kernel_initializer = initializers::glorot_uniform();
  Initializer bias_initializer = initializers::zeros();
  /// The variables are named "name/kernel" and "name/bias".
  std::string name = "dense";
};

/// activation(x * kernel + bias) along the last axis. Its variables are the kernel, shaped
/// [inputs, units], and the bias.
class RILLET_API Dense : public Layer {
 public:
  explicit Dense(int64_t units, const DenseOptions& options = {});
};

struct ConvLayerOptions {
  PerAxis strides = 1;
  Padding padding = Padding::valid;
  PerAxis dilations = 1;
  /// Splits the input's and the output's channels into this many independent groups.
  int64_t groups = 1;
  DataFormat data_format = DataFormat::channels_last;
  Activation activation = {};
  bool use_bias = true;
  Initializer kernel_initializer = initializers::glorot_uniform();
  Initializer bias_initializer = initializers::zeros();
  /// The variables are named "name/kernel" and "name/bias".
  std::string name = "conv";
};

/// activation(conv2d(x, kernel) + bias). Its variables are the kernel, shaped
/// [height, width, channels / groups, filters], and the bias.
class RILLET_API Conv2D : public Layer {
 public:
  Conv2D(int64_t filters, const PerAxis& size, const ConvLayerOptions& options = {});
};

/// `max_pool2d` as a layer.
class RILLET_API MaxPool2D : public Layer {
 public:
  explicit MaxPool2D(const PerAxis& size, const PoolOptions& options = {});
};

/// `avg_pool2d` as a layer.
class RILLET_API AvgPool2D : public Layer {
 public:
  explicit AvgPool2D(const PerAxis& size, const PoolOptions& options = {});
};

/// Keeps the batch axis, and joins all the others into one.
class RILLET_API Flatten : public Layer {
 public:
  Flatten();
};

/// Applies layers one after another.
///
///     Sequential model({Dense(64, {.activation = relu}), Dense(10)});
class RILLET_API Sequential : public Layer {
 public:
  explicit Sequential(std::vector<Layer> layers);
  explicit Sequential(std::initializer_list<Layer> layers) : Sequential(std::vector(layers)) {}

  const std::vector<Layer>& layers() const;
};

}  // namespace rillet
