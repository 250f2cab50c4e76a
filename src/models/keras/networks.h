// Sequential and Functional models.
#pragma once

#include <string>
#include <vector>

#include "models/keras/part.h"

namespace rillet::keras {

/// The inputs and the outputs of the outermost model, in Keras's order.
struct Ends {
  std::vector<std::string> inputs;
  std::vector<Type> input_types;
  std::vector<std::string> outputs;
};

/// They are named after their layers, unless the model keeps them in a dict.
Ends ends_of(const Part& model);

}  // namespace rillet::keras
