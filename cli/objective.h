// What `rillet train` minimises, and the examples that it takes.
#pragma once

#include <map>
#include <string>

#include "options.h"
#include "rillet/dataset.h"

namespace rillet::cli {

class Objective {
 public:
  enum class Mode : uint8_t { training, inference };

  /// No step may change a variable in `frozen`.
  Objective(Model model, const Options& options, const std::vector<Variable>& frozen);

  /// The examples in an .npz or TFRecord file: the signature's inputs, and "label".
  Dataset examples(const std::string& path) const;
  /// The mean loss over a batch.
  Tensor loss(NamedTensors batch, Mode mode) const;

  const std::string& output() const { return output_; }
  /// How a step calls the model, for the user to read.
  std::string describe_steps() const;
  /// The variables that the model itself assigns in a step, such as moving averages.
  std::vector<Variable> assigned_variables() const;

 private:
  const Model& stepped_model() const { return in_training_mode_ ? *in_training_mode_ : model_; }
  std::string stepped_signature() const;

  Model model_;
  const Options& options_;
  const Signature& signature_;
  std::string output_;
  std::optional<Model> in_training_mode_;
};

}  // namespace rillet::cli
