// What the ready-made layers share with each other, and with the importer of Keras files.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "rillet/layer.h"
#include "rillet/nn.h"

namespace rillet {

using LayerFunction = std::function<Tensor(const Tensor&, const CallOptions&)>;
/// A layer without variables.
Layer layer_of(LayerFunction function);

/// A layer that draws random numbers in training, and otherwise passes its input on.
class NoisyLayer : public Layer::Definition {
 public:
  NoisyLayer(std::string name, std::optional<int64_t> seed)
      : Definition(std::move(name)), seed_(seed) {}

  /// Adds the variable that holds the seed and the number of draws. A layer from a file has none,
  /// and follows `set_random_seed` as a SavedModel's does.
  void build(DType dtype, const Shape& input) override;
  Tensor call(const Tensor& x, const CallOptions& options) const override {
    return options.training ? perturb(x) : x;
  }

  /// float32 numbers in [0, 1), and standard normal ones.
  Tensor uniform(const Operand& shape) const;
  Tensor normal(const Operand& shape) const;

 protected:
  virtual Tensor perturb(const Tensor& x) const = 0;

 private:
  Tensor next_seed() const;

  std::optional<int64_t> seed_;
  std::optional<Variable> state_;
};

using Perturbation = std::function<Tensor(const Tensor& x, const NoisyLayer& noise)>;
Layer noisy_layer(std::string name, std::optional<int64_t> seed, Perturbation perturbation);

/// `value`, but in a graph only once `updates` have run. So whatever needs it also runs them.
Tensor after(const std::vector<Operation>& updates, const Tensor& value);

/// The sizes of some axes, each a constant where it is known, and so a shape for `reshape`.
std::vector<Tensor> sizes_of(const Tensor& x, int first_axis, int end_axis);
/// Reshapes to these scalars, keeping what is known of them.
Tensor reshape_to(const Tensor& x, const std::vector<Tensor>& sizes);
/// Joins the first two axes, and the reverse, with those of `like`.
Tensor join_leading_axes(const Tensor& x);
Tensor split_leading_axis(const Tensor& x, const Tensor& like);
Tensor swap_axes(const Tensor& x, int a, int b);
/// Moves the axis of the channels from second to last, and back.
Tensor to_channels_last(const Tensor& x);
Tensor to_channels_first(const Tensor& x);

/// The variables of an `EinsumDense`.
struct EinsumWeights {
  Shape kernel;
  Shape bias;
  /// The labels of each part of the equation, with "." for an ellipsis.
  std::string input_labels;
  std::string kernel_labels;
  std::string output_labels;
};
EinsumWeights einsum_weights(const std::string& equation, const Shape& input, const Shape& output,
                             const std::string& bias_labels);

}  // namespace rillet
