// What the first and the last nodes of a signature say about its inputs and outputs.
#pragma once

#include <optional>
#include <string>

#include "models/derived_model.h"

namespace rillet::tuning {

enum class Squashing : uint8_t { none, softmax, sigmoid };

/// The model itself, or if it has no signature, one from its placeholders to `output` or its last
/// nodes.
Model with_signature(const Model& model, const std::string& output);

/// The model itself, or for a quantised one from Keras, a copy whose products are plain to see.
Model with_float_products(const Model& model);

/// A signature whose shapes are all inferred. `outputs` are as for `Model::submodel`.
formats::FlatSignature flat_signature(const Model& model, const std::string& key,
                                      std::vector<std::string> outputs = {});
/// `wanted`, which must exist, or else the only one.
std::string output_key(const Signature& signature, const std::string& wanted);
Output output_named(const formats::FlatSignature& flat, const std::string& key);

/// The softmax or the sigmoid that makes a tensor, and what goes into that.
std::pair<Squashing, Output> last_squashing(Output output);
/// The input of the dense layer or the pointwise convolution that makes a tensor, perhaps with a
/// bias and a squashing after it.
std::optional<Output> input_of_last_layer(const Subgraph& flat, Output output);

/// Whether `output` is a softmax, perhaps rescaled or rounded, as that of a quantised model is.
bool ends_in_softmax(const Subgraph& flat, Output output);

/// Whether an input is first divided by about 255.
bool scales_pixels(const Model& model, const std::string& signature, const std::string& input);

/// Changes a signature of the model that it is given.
using Edit = std::function<formats::FlatSignature(const Model& model, const std::string& key)>;
/// A model of that one signature, whose training mode has the same edit. If the original could be
/// saved as a Keras file, `change` is the reason why this cannot.
Model edited(const Model& model, const std::string& key, const Edit& edit,
             const std::string& change);

}  // namespace rillet::tuning
