// From a batch to the loss and the metric of each example.
#pragma once

#include "tuning/problem.h"

namespace rillet::tuning {

/// The first four have a float64 for each example.
struct Scored {
  Tensor loss;
  /// The accuracy, or the mean absolute error.
  Tensor metric;
  /// The first class or value.
  Tensor label;
  Tensor prediction;
  /// What the model's regularisers add to the batch's mean loss. Undefined without any.
  Tensor regularization_loss = {};
};

class Scorer {
 public:
  /// The signature has the inputs and the output of the problem's own.
  Scorer(const Problem& problem, const Model& model, const std::string& signature);

  Scored operator()(NamedTensors batch) const;

 private:
  Tensor unsquashed_output(Tensor output) const;
  Scored compare(const Tensor& output, const Tensor& given) const;

  const Problem& problem_;
  Model model_;
  std::string signature_;
  /// Whether the model was cut off ahead of its softmax or sigmoid.
  bool is_cut_ = false;
};

Scores scores_of(const Loss& loss, double mean_loss, double mean_metric);

inline double metric_of(const Scores& scores) {
  return scores.accuracy.value_or(scores.mean_absolute_error.value_or(NAN));
}

/// Scores all of a problem's examples, as often as it is asked to.
class Evaluator {
 public:
  Evaluator(const Problem& problem, int64_t batch);

  /// `between` is called after each batch.
  Evaluation run(const std::function<void()>& between = {}) const;

 private:
  NamedTensors score(const NamedTensors& batch) const;
  void show(const Example& example, ScoredExample& shown) const;

  const Problem& problem_;
  int64_t batch_;
  Problem::BatchFunction function_;
};

}  // namespace rillet::tuning
