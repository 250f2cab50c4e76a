// What all layers share, and how to write one. rillet/layers.h has the ready-made ones.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "rillet/initializers.h"
#include "rillet/variable.h"

namespace rillet {

/// A layer passes these on to the layers inside it.
struct CallOptions {
  /// Whether the call is part of a training step, for dropout and batch normalisation.
  bool training = false;
  /// For recurrent layers and attention: bool[batch, time], which is false at padding.
  Tensor mask = {};
};

/// Any layer: a function of a tensor that owns its variables. Copies share them, so `Dense` and the
/// others convert to `Layer` without loss. A layer makes its variables on its first call, from the
/// input's dtype and shape. That call may be eager, traced or part of a graph.
///
/// Variables are named as in "dense/kernel". Layers that share a name become "dense", "dense_1" and
/// so on, in the order in which the outermost layer's call reaches them.
class RILLET_API Layer {
 public:
  class Definition;

  explicit Layer(std::shared_ptr<Definition> definition);

  /// A layer without variables, such as `relu` or a lambda.
  template <class Callable>
    requires(!std::is_base_of_v<Layer, Callable> &&
             std::is_invocable_r_v<Tensor, Callable, const Tensor&>)
  Layer(Callable function) : Layer(from_function(std::move(function))) {}

  Tensor operator()(const Operand& x, const CallOptions& options = {}) const;
  /// Makes the variables without an input, for example to restore a checkpoint into them.
  void build(DType dtype, const Shape& input) const;

  /// Each variable once, in the order of the layers. Empty until the layer is built.
  std::vector<Variable> variables() const;
  std::vector<Variable> trainable_variables() const;
  /// Freezes or thaws the weights of a layer that is built. Steps that are traced already keep
  /// their choice.
  void set_trainable(bool trainable) const;

 protected:
  Definition& definition() const;
  /// For other ways of calling a layer: runs `build` as `Definition::build` would be, then `call`.
  void enter(const std::function<void()>& build, const std::function<void()>& call) const;

 private:
  struct State;
  static Layer from_function(std::function<Tensor(const Tensor&)> function);

  std::shared_ptr<State> state_;
};

/// What a kind of layer does. Derive from it to write your own.
class RILLET_API Layer::Definition {
 public:
  explicit Definition(std::string name = "layer");
  virtual ~Definition();

  /// Makes the variables. It runs once, eagerly. Dimensions of `input` may be unknown.
  virtual void build(DType dtype, const Shape& input);
  virtual Tensor call(const Tensor& x, const CallOptions& options) const = 0;
  /// By default those that were added, and then those of the layers that were added.
  virtual std::vector<Variable> variables() const;

  const std::string& name() const { return name_; }
  const std::vector<Layer>& layers() const { return layers_; }

 protected:
  /// Adds the floating, trainable variable "name/role". Inside a `VariableScope`, it comes from
  /// `get_variable`.
  Variable add_weight(std::string_view role, DType dtype, const Shape& shape,
                      const Initializer& initializer);
  /// The same for a variable that is never trainable, such as a moving average.
  Variable add_state(std::string_view role, DType dtype, const Shape& shape,
                     const Initializer& initializer);
  /// A weight in the dtype that it was asked for in. A file may store it in another.
  Tensor read(const Variable& weight) const;
  /// Counts a layer's variables among this one's, and returns it.
  Layer add_layer(Layer layer);

  /// The size of a batch of inputs along `axis`. Throws if that is unknown.
  int64_t known_size(const Shape& input, int64_t axis) const;
  /// Whether `set_trainable(false)` was the last word on this layer, or on one around it.
  bool was_frozen() const { return was_frozen_; }

 private:
  friend class Layer;

  Variable add(std::string_view role, DType dtype, const Shape& shape,
               const Initializer& initializer, bool trainable);
  bool is_state(const Variable& variable) const;

  void note_frozen(bool frozen);

  std::string name_;
  bool was_frozen_ = false;
  DType weights_dtype_ = DType::invalid;
  std::vector<Variable> variables_;
  std::vector<Variable> state_;
  std::vector<Layer> layers_;
};

}  // namespace rillet
