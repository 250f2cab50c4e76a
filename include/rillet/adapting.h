// Changing a trained model so that it can learn another task.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "rillet/model.h"

namespace rillet {

struct HeadOptions {
  /// "softmax", "sigmoid" or "linear".
  std::string activation = "softmax";
  /// The tensor that it reads, named as for `Model::submodel`. By default a last dense layer makes
  /// way for it, and otherwise it reads the output. Positions and pixels are averaged.
  std::string features = {};
  /// The keys of the signature and of its output. By default the only ones.
  std::string signature = {};
  std::string output = {};
};

struct NewHead {
  /// It has one signature with one output, and no task. It may share variables with the original.
  Model model;
  /// The kernel and the bias, which start at zero.
  std::vector<Variable> variables;
  /// Where it went, for people to read.
  std::string place;
};

/// A model that ends in a new dense layer of `units` outputs. One from a Keras file still saves to
/// Keras's format, if the head follows the last of its outermost layers.
RILLET_API NewHead with_new_head(const Model& model, int64_t units,
                                 const HeadOptions& options = {});

struct LoraOptions {
  int64_t rank = 8;
  /// An adapter's product is scaled by alpha / rank. By default alpha is the rank.
  std::optional<double> alpha = {};
  /// Patterns of the weights' names, such as "*/query/*". By default all that can have an adapter.
  std::vector<std::string> weights = {};
  /// Those that get none in any case.
  std::vector<Variable> except = {};
  std::string signature = {};
  int64_t seed = 0;
};

/// Low-rank adapters: beside a dense layer or a convolution, a product through `rank` channels,
/// which starts at zero. Training these alone takes less time and memory than training the weights.
class RILLET_API Lora {
 public:
  Lora(const Model& model, const LoraOptions& options = {});

  /// The signature with the adapters in it. It shares the original's variables.
  const Model& model() const;
  /// Two for each adapted weight.
  const std::vector<Variable>& variables() const;

  /// Whether each adapter can be added to its weight without a loss. A narrow or tied one cannot.
  bool merges_whole() const;
  /// Adds the adapters to the weights that can take them, and sets those back to zero. It gives the
  /// original model if that is all of them, and otherwise all its signatures with the rest.
  Model merge() const;

 private:
  class Impl;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace rillet
