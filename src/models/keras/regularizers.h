// Keras's regularisers and constraints.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "models/keras/part.h"

namespace rillet::keras {

/// What a layer's activity regulariser adds to the loss for one of its results. Undefined if it has
/// none.
Tensor activity_penalty(const Part& layer, const Tensor& result);
/// What the regularisers of the trainable weights add.
std::vector<Tensor> weight_penalties(const Part& model);

/// By a trainable variable's name, what brings it back within its bounds after a step.
using Constraints = std::map<std::string, std::function<Tensor(const Tensor&)>>;
Constraints constraints_within(const Part& model);

}  // namespace rillet::keras
