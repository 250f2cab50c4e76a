// A signature with the training traces of the functions that it is made of.
#pragma once

#include <optional>

#include "models/loader.h"

namespace rillet::formats {

/// See `Model::in_training_mode`.
std::optional<LoadedModel> in_training_mode(const LoadedModel& model, const Signature& signature,
                                            const TrainingModeOptions& options);

/// Adds the output `kRegularizationLoss`, unless there are no penalties.
void add_regularization_loss(NamedTensors& outputs, const std::vector<Tensor>& penalties);

/// See `Model::assigned_variables`.
std::vector<Variable> assigned_variables(const Session& session, const Signature& signature);

}  // namespace rillet::formats
