// The loop over epochs, with its checkpoints and validation.
#pragma once

#include "tuning/stepper.h"

namespace rillet::tuning {

/// `validation` may be null. The result's model is the problem's own.
FitResult train(const Problem& problem, const Problem* validation, const Trainees& trainees,
                const FitOptions& options);

inline std::string checkpoint_prefix(const std::string& output) {
  return run_folder(output) + "/checkpoint";
}

}  // namespace rillet::tuning
