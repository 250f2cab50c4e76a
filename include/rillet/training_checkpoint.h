// Stopping a training run, and going on from there.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rillet/dataset.h"
#include "rillet/optimizers.h"

namespace rillet {

class Model;

/// A TensorFlow checkpoint of variables, their optimiser's state, a position in the data, and the
/// state of the process's random ops. Among several ranks, each makes the calls, only rank 0
/// touches the files, and all get its errors.
///
///     const TrainingCheckpoint checkpoint("run/checkpoint", model.variables(), adam);
///     DatasetReader reader(batches, checkpoint.restore().value_or(DatasetPosition{}));
///     ...
///     checkpoint.save(reader.position());
class RILLET_API TrainingCheckpoint {
 public:
  /// What must stay the same when a run is resumed, such as `{{"batch size", "32"}}`.
  using Settings = std::map<std::string, std::string>;

  /// Make it once the variables exist, and before the first step.
  TrainingCheckpoint(std::string prefix, const std::vector<Variable>& variables,
                     const Optimizer& optimizer, Settings settings = {});
  /// For a loaded model: its variables, and the contents of its mutable tables.
  TrainingCheckpoint(std::string prefix, const Model& model, const Optimizer& optimizer,
                     Settings settings = {});

  /// Replaces the last save in one step. It refuses, and keeps that save, if a trainable variable
  /// or the optimiser's state is not finite. `extras` are any further tensors, such as a history.
  void save(const DatasetPosition& position, const NamedTensors& extras = {}) const;
  /// Assigns all that was saved, and returns the position. Without a save, it changes nothing. So
  /// does a save of other variables, another kind of optimiser or another value of a setting, which
  /// is an error that names the difference. Call `set_random_seed` before it, not after.
  std::optional<DatasetPosition> restore() const;
  /// Those of the last save, on rank 0. Other ranks get none.
  NamedTensors extras() const;

 private:
  class Impl;

  std::shared_ptr<const Impl> impl_;
};

// Short texts for `Settings`. They depend on contents alone, and not on the files that held them.

/// Of all the elements of an epoch, in their order. It reads them.
RILLET_API std::string digest(const Dataset& dataset);
/// Of the variables' names and values.
RILLET_API std::string digest(const std::vector<Variable>& variables);
/// Of the ops and constants that the model's signatures use, but not of its variables' values.
RILLET_API std::string digest(const Model& model);

}  // namespace rillet
