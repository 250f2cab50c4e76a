// What a run has seen so far: its scores, and its best weights. A checkpoint holds it too.
#pragma once

#include <cmath>

#include "rillet/fit.h"
#include "tuning/losses.h"

namespace rillet::tuning {

class Record {
 public:
  /// It keeps the best values of `kept`.
  Record(const Loss& loss, std::vector<Variable> kept) : loss_(loss), kept_(std::move(kept)) {}

  void add_batch(double loss, double metric, int64_t rows);
  const Epoch& end_epoch(int64_t number, const std::optional<Scores>& validation);

  const std::vector<Epoch>& history() const { return history_; }
  /// 0 while there is none.
  int64_t best_epoch() const { return best_epoch_; }
  /// Assigns the best values, on all ranks.
  void go_back_to_best() const;

  NamedTensors to_tensors() const;
  /// Takes rank 0's.
  void restore(const NamedTensors& tensors);

 private:
  const Loss& loss_;
  std::vector<Variable> kept_;
  std::vector<Epoch> history_;
  /// Sums over the examples of the present epoch.
  double losses_ = 0;
  double metrics_ = 0;
  double rows_ = 0;
  int64_t best_epoch_ = 0;
  double best_loss_ = INFINITY;
  std::vector<Tensor> best_values_;
};

}  // namespace rillet::tuning
