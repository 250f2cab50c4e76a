// Stopping a training run, and going on from there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rillet/dataset.h"
#include "rillet/optimizers.h"

namespace rillet {

/// A TensorFlow checkpoint of variables, their optimiser's state and a position in the data.
/// Under `mpirun`, every rank makes the calls, and only rank 0 touches the files.
///
///     const TrainingCheckpoint checkpoint("run/checkpoint", model.variables(), adam);
///     DatasetReader reader(batches, checkpoint.restore().value_or(DatasetPosition{}));
///     ...
///     checkpoint.save(reader.position());
class RILLET_API TrainingCheckpoint {
 public:
  /// Make it once the variables exist and are frozen as they will be, and before the first step.
  TrainingCheckpoint(std::string prefix, const std::vector<Variable>& variables,
                     const Optimizer& optimizer);

  /// Replaces the last save in one step. It refuses, and keeps that save, if a trainable variable
  /// or the optimiser's state is not finite.
  void save(const DatasetPosition& position) const;
  /// Assigns all that was saved, and returns the position. Without a save, it changes nothing. So
  /// does a save that does not fit the variables, which is an error.
  std::optional<DatasetPosition> restore() const;

 private:
  struct Entry {
    std::string key;
    Variable variable;
    bool must_be_finite;
  };

  void add(const std::string& name, const Variable& variable, bool must_be_finite);
  Tensor read_files() const;

  std::string prefix_;
  std::vector<Entry> entries_;
};

}  // namespace rillet
