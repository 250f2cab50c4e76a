#pragma once

#include "tuning/feeder.h"

namespace rillet::tuning {

/// The batches with random changes to their pictures. `changes` are those of `FitOptions::augment`.
Dataset augmented(const Dataset& batches, const Feeder& feeder,
                  const std::vector<std::string>& changes);

}  // namespace rillet::tuning
