// One step of training, on all ranks together.
#pragma once

#include "models/keras/regularizers.h"
#include "rillet/fit.h"
#include "rillet/optimizers.h"
#include "tuning/scoring.h"

namespace rillet::tuning {

/// Which variables train, and how.
struct Trainees {
  /// Those that no step may change, and those that only stay fixed if their layers allow it.
  std::vector<Variable> frozen;
  std::vector<Variable> statistics;
  /// Those that get the whole learning rate while others do not. Empty if all do.
  std::vector<Variable> head;
  keras::Constraints constraints = {};
};

class Stepper {
 public:
  /// `steps` are those of the whole run.
  Stepper(const Problem& problem, const FitOptions& options, const Trainees& trainees,
          int64_t steps);

  /// Means over a batch, and whether any rank has been asked to stop.
  struct Outcome {
    double loss;
    double metric;
    bool stops;
  };
  /// Learns from a batch that is this `share` of its step's examples.
  Outcome learn(const NamedTensors& batch, double share) const;
  /// Follows the last batch of each step.
  void finish_step() const;

  const Optimizer& optimizer() const { return optimizer_; }
  int64_t step() const { return optimizer_.step().read().item<int64_t>(); }
  /// All that a step may change.
  std::vector<Variable> changing() const;
  /// How a step calls the model, for the user to read.
  std::string describe() const;

 private:
  const Model& stepped_model() const {
    return in_training_mode_ ? *in_training_mode_ : problem_.model();
  }
  std::string stepped_signature() const;
  bool accumulates() const { return options_.accumulate > 1 || !sorting_text_.empty(); }
  std::vector<NamedTensors> parts_of(const NamedTensors& batch) const;
  Tensor learn_from_part(const NamedTensors& part, double share) const;
  std::vector<Tensor> trace_batch(const NamedTensors& batch, const std::vector<Tensor>& weights);
  std::vector<Tensor> trace_update() const;
  void apply(const std::vector<Gradient>& gradients) const;

  const Problem& problem_;
  const FitOptions& options_;
  std::optional<Model> in_training_mode_;
  std::vector<Variable> trained_;
  std::vector<Variable> assigned_;
  /// The key of the input by whose lengths a batch is cut into parts, or empty.
  std::string sorting_text_;
  Scorer scorer_;
  /// Undefined without class weights.
  Tensor class_weights_;
  Optimizer optimizer_;
  keras::Constraints constraints_;
  /// For accumulation: by the variable's place in `trained_`, the sum of its gradients so far.
  std::map<size_t, Variable> sums_;
  Problem::BatchFunction learn_;
  Function update_;
};

/// Whether any rank's `should_stop` says so.
bool any_rank_stops(const FitOptions& options);

}  // namespace rillet::tuning
