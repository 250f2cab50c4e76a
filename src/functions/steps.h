// The loop behind `scan`, `map` and recurrent layers.
#pragma once

#include <functional>
#include <vector>

#include "rillet/tensor.h"

namespace rillet {

/// Gives a step's output, and then what it carries to the next step.
using StepFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>& carried,
                                                       const std::vector<Tensor>& rows)>;

/// Runs a step for each row of the sequences. Gives the stacked outputs, and then what the last
/// step carried.
std::vector<Tensor> stack_steps(const std::vector<Tensor>& sequences,
                                const std::vector<Tensor>& carried, const StepFunction& step);

}  // namespace rillet
