#include "objective.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <functional>

#include "conversion.h"
#include "rillet/array.h"
#include "rillet/debugging.h"
#include "rillet/error.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/reductions.h"

namespace rillet::cli {
namespace {

constexpr const char* kLabel = "label";

struct Loss {
  /// Whether labels are class numbers, rather than values like the outputs.
  bool sparse;
  Tensor (*compute)(const Operand& outputs, const Operand& labels);
};

Tensor sparse_cross_entropy(const Operand& probabilities, const Operand& labels) {
  constexpr double kEpsilon = 1e-7;  // As in Keras.
  constexpr double kSlack = 1e-2;
  // Clipping would hide that they are logits, and leave most of them without a gradient.
  const ControlDependencies checked(std::vector{assert_true(
      !any(probabilities < -kSlack || probabilities > 1 + kSlack),
      "sparse_cross_entropy takes probabilities, but the output is not between 0 and 1. For "
      "logits, use sparse_softmax_cross_entropy")});
  return sparse_softmax_cross_entropy(log(clip(probabilities, kEpsilon, 1 - kEpsilon)), labels);
}

const std::map<std::string, Loss>& losses() {
  static const std::map<std::string, Loss> table = {
      {"sparse_softmax_cross_entropy", {true, sparse_softmax_cross_entropy}},
      {"sparse_cross_entropy", {true, sparse_cross_entropy}},
      {"softmax_cross_entropy", {false, softmax_cross_entropy}},
      {"sigmoid_cross_entropy", {false, sigmoid_cross_entropy}},
      {"mean_squared_error", {false, mean_squared_error}},
      {"mean_absolute_error", {false, mean_absolute_error}},
  };
  return table;
}

std::string choose_output(const Signature& signature, const std::vector<std::string>& fetches) {
  if (fetches.empty() && signature.outputs.size() == 1) return signature.outputs.begin()->first;
  if (fetches.size() == 1 && signature.outputs.contains(fetches[0])) return fetches[0];
  std::string keys;
  for (const auto& [key, output] : signature.outputs) keys += " " + key;
  throw UsageError("choose the output that the loss takes with --fetch, one of:" + keys);
}

void check_interchangeable(const Signature& served, const Signature& stepped,
                           const std::string& output) {
  const auto same_input = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.spec.dtype == b.second.spec.dtype;
  };
  if (!std::ranges::equal(served.inputs, stepped.inputs, same_input) ||
      !stepped.outputs.contains(output)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("--training-signature needs the inputs of --signature, and its output "
                            "'{}'",
                            output));
  }
}

std::vector<int64_t> sizes_but_ones(const Shape& shape) {
  std::vector<int64_t> sizes = shape.to_vector();
  std::erase(sizes, 1);
  return sizes;
}

/// Labels may lack axes of size 1 or have more, and an example's may be flat, as a tf.Example's
/// are. They are never broadcast, nor read in another layout.
Tensor shaped_as(const Tensor& labels, const Tensor& like) {
  const Shape& wanted = like.shape();
  const Shape& given = labels.shape();
  const bool fits = given.rank() <= 2 ? wanted.num_elements() == given.num_elements()
                                      : sizes_but_ones(wanted) == sizes_but_ones(given);
  if (wanted.is_fully_known() && !fits) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the loss needs labels of the shape {}, but a batch has {}",
                            to_string(wanted), to_string(given)));
  }
  return reshape(labels, shape_of(like));
}

}  // namespace

std::vector<std::string> loss_names() {
  std::vector<std::string> names;
  for (const auto& [name, loss] : losses()) names.push_back(name);
  return names;
}

Objective::Objective(Model model, const Options& options, const std::vector<Variable>& frozen)
    : model_(std::move(model)),
      options_(options),
      signature_(model_.signature(options.signature)),
      output_(choose_output(signature_, options.fetches)) {
  const TrainingOptions& training = options.training;
  if (!training.training_signature.empty()) {
    check_interchangeable(signature_, model_.signature(training.training_signature), output_);
  } else if (!training.inference_mode) {
    in_training_mode_ = model_.in_training_mode({.signature = options.signature, .frozen = frozen});
  }
  for (const Variable& assigned : assigned_variables()) {
    if (std::ranges::none_of(frozen, std::bind_front(&Variable::is_same, assigned))) continue;
    throw Error(ErrorCode::invalid_argument,
                fmt::format("'{}' cannot be frozen, because the signature itself changes it",
                            assigned.name()));
  }
}

Dataset Objective::examples(const std::string& path) const {
  std::map<std::string, TensorSpec> features;
  features[kLabel] = {losses().at(options_.training.loss).sparse ? DType::int64 : DType::float32};
  for (const auto& [key, input] : signature_.inputs) {
    const Shape& shape = input.spec.shape;
    features[key] = {input.spec.dtype, shape.rank() > 0 ? shape.slice(1, shape.rank()) : shape};
  }
  const auto is_first = std::make_shared<std::atomic<bool>>(true);
  return Dataset::from_examples(path, features).map([this, is_first](const NamedTensors& row) {
    const bool tell = is_first->exchange(false);
    NamedTensors example = {{kLabel, row.at(kLabel)}};
    for (const auto& [key, input] : signature_.inputs) {
      example[key] = converted(row.at(key), input.spec.dtype, key);
      if (tell) note_conversion(row.at(key), example[key], key);
    }
    return example;
  });
}

Tensor Objective::loss(NamedTensors batch, Mode mode) const {
  const Tensor labels = batch.at(kLabel);
  if (!signature_.inputs.contains(kLabel)) batch.erase(kLabel);
  const Tensor outputs = (mode == Mode::training ? stepped_model().call(stepped_signature(), batch)
                                                 : model_.call(options_.signature, batch))
                             .at(output_);
  const Loss& loss = losses().at(options_.training.loss);
  const Tensor targets = loss.sparse ? shaped_as(labels, max(outputs, -1))
                                     : shaped_as(cast(labels, outputs.dtype()), outputs);
  return mean(loss.compute(outputs, targets));
}

std::string Objective::describe_steps() const {
  const std::string& own = options_.training.training_signature;
  if (!own.empty()) return fmt::format("the signature '{}'", own);
  return in_training_mode_ ? "the model's training trace" : "the signature as it is";
}

std::vector<Variable> Objective::assigned_variables() const {
  return stepped_model().assigned_variables(stepped_signature());
}

std::string Objective::stepped_signature() const {
  const std::string& own = options_.training.training_signature;
  if (in_training_mode_) return {};
  return own.empty() ? options_.signature : own;
}

}  // namespace rillet::cli
