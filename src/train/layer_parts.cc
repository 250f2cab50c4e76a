#include "train/layer_parts.h"

#include <numeric>

#include "core/check.h"
#include "rillet/array.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/random.h"
#include "train/variables.h"

namespace rillet {
namespace {

class Perturbing : public NoisyLayer {
 public:
  Perturbing(std::string name, std::optional<int64_t> seed, Perturbation perturbation)
      : NoisyLayer(std::move(name), seed), perturbation_(std::move(perturbation)) {}

 private:
  Tensor perturb(const Tensor& x) const override { return perturbation_(x, *this); }

  Perturbation perturbation_;
};

Ints axes_in_order(const Tensor& x) {
  require(x.rank() >= 2, "expected a batch of a known rank of at least 2, got {}", x.shape());
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Where a label's axis is, among `rank`.
int place_of_label(const std::string& labels, char label, int rank) {
  const size_t place = labels.find(label);
  return static_cast<int>(place > labels.find('.') ? rank - (labels.size() - place) : place);
}

}  // namespace

void NoisyLayer::build(DType dtype, const Shape& /*input*/) {
  require(is_floating(dtype), "the layer '{}' needs a floating input, got {}", name(), dtype);
  if (StoredWeights::current() != nullptr) return;
  const int64_t seed = seed_ ? *seed_ : random_integers(Shape(), 0, INT32_MAX).item<int32_t>();
  state_ =
      add_state("seed", DType::int64, {2}, initializers::constant(Tensor::of<int64_t>({seed, 0})));
}

Tensor NoisyLayer::next_seed() const {
  const Tensor seed = state_->read();
  return after({state_->assign_add({0, 1})}, seed);
}

Tensor NoisyLayer::uniform(const Operand& shape) const {
  return state_ ? stateless::random_uniform(shape, next_seed()) : random_uniform(shape);
}

Tensor NoisyLayer::normal(const Operand& shape) const {
  return state_ ? stateless::random_normal(shape, next_seed()) : random_normal(shape);
}

Layer noisy_layer(std::string name, std::optional<int64_t> seed, Perturbation perturbation) {
  return Layer(std::make_shared<Perturbing>(std::move(name), seed, std::move(perturbation)));
}

Tensor after(const std::vector<Operation>& updates, const Tensor& value) {
  const ControlDependencies dependencies(updates);
  return identity(value);
}

std::vector<Tensor> sizes_of(const Tensor& x, int first_axis, int end_axis) {
  std::vector<Tensor> sizes;
  for (int axis = first_axis; axis < end_axis; ++axis) {
    const int64_t known = x.shape().dim(axis);
    sizes.push_back(known == kUnknownDim ? dim_of(x, axis) : constant(known, DType::int32));
  }
  return sizes;
}

Tensor reshape_to(const Tensor& x, const std::vector<Tensor>& sizes) {
  return sizes.empty() ? reshape(x, Shape()) : reshape(x, stack(sizes));
}

Tensor join_leading_axes(const Tensor& x) {
  std::vector<Tensor> sizes = sizes_of(x, 0, static_cast<int>(axes_in_order(x).size()));
  sizes[1] *= sizes[0];
  return reshape_to(x, {sizes.begin() + 1, sizes.end()});
}

Tensor split_leading_axis(const Tensor& x, const Tensor& like) {
  std::vector<Tensor> sizes = sizes_of(like, 0, 2);
  for (const Tensor& size : sizes_of(x, 1, x.rank())) sizes.push_back(size);
  return reshape_to(x, sizes);
}

Tensor swap_axes(const Tensor& x, int a, int b) {
  Ints axes = axes_in_order(x);
  std::swap(axes[normalize_axis(a, x.rank())], axes[normalize_axis(b, x.rank())]);
  return transpose(x, axes);
}

Tensor to_channels_last(const Tensor& x) {
  Ints axes = axes_in_order(x);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return transpose(x, axes);
}

Tensor to_channels_first(const Tensor& x) {
  Ints axes = axes_in_order(x);
  std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
  return transpose(x, axes);
}

EinsumWeights einsum_weights(const std::string& equation, const Shape& input, const Shape& output,
                             const std::string& bias_labels) {
  std::string plain = equation;
  std::erase(plain, ' ');
  plain.erase(
      std::unique(plain.begin(), plain.end(), [](char a, char b) { return a == '.' && b == '.'; }),
      plain.end());
  const size_t comma = plain.find(',');
  const size_t arrow = plain.find("->");
  require(comma < arrow && arrow != std::string::npos,
          "the equation must be of the form 'ab,bc->ac', got '{}'", equation);
  EinsumWeights weights{.input_labels = plain.substr(0, comma),
                        .kernel_labels = plain.substr(comma + 1, arrow - comma - 1),
                        .output_labels = plain.substr(arrow + 2)};
  const std::string& outputs = weights.output_labels;
  const auto size_of_label = [&](char label) {
    int64_t size = kUnknownDim;
    if (weights.input_labels.find(label) != std::string::npos) {
      size = input.dim(place_of_label(weights.input_labels, label, input.rank()));
    } else if (outputs.find(label) != std::string::npos) {
      size =
          Shape{kUnknownDim}.concat(output).dim(place_of_label(outputs, label, output.rank() + 1));
    }
    require(size != kUnknownDim, "neither the input, {}, nor the output, {}, sizes '{}' in '{}'",
            input, output, label, equation);
    return size;
  };
  for (const char label : weights.kernel_labels) weights.kernel.push_back(size_of_label(label));
  const int elided = input.rank() + 1 - static_cast<int>(weights.input_labels.size());
  for (size_t i = outputs.find_first_of(bias_labels); i < outputs.size(); ++i) {
    const bool is_biased = bias_labels.find(outputs[i]) != std::string::npos;
    for (int axis = 0; axis < (outputs[i] == '.' ? elided : 1); ++axis)
      weights.bias.push_back(is_biased ? size_of_label(outputs[i]) : 1);
  }
  return weights;
}

}  // namespace rillet
