// Giving a Keras file another last layer.
#pragma once

#include <string>

#include "formats/keras/keras_file.h"

namespace rillet::keras {

class Part;

struct Head {
  int64_t units;
  std::string activation;
  /// Of what it reads, with the channels last.
  Type features;
  /// Whether a last dense layer or convolution makes way, with the activation after it.
  bool replaces;
};

/// Edits the description and the weights of the file that `model` is from. False, with `file` of no
/// more use, if the layers that would change are not the last of a model with one output.
bool add_head(formats::KerasFile& file, const Part& model, const Head& head);

}  // namespace rillet::keras
