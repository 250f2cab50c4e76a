// Keras's built-in layers and ops, by family.
#pragma once

#include <map>
#include <string_view>

#include "models/keras/part.h"

namespace rillet::keras {

/// By class, without the "2D" of one that has a form for each rank.
using LayerTable = std::map<std::string_view, Rule (*)(Part&)>;

LayerTable linear_layers();
LayerTable plain_layers();
LayerTable merging_layers();
LayerTable recurrent_layers();
LayerTable attention_layers();
LayerTable preprocessing_layers();
LayerTable networks();

/// Of `keras.ops`, or among TensorFlow's functions.
bool has_op(std::string_view name);
/// Empty if there is no such op.
Rule op_rule(Part& part, std::string_view name);
/// Keras 2's layers that stand for ops.
LayerTable op_layers();
/// Empty if there is none of that name.
Activation activation_named(std::string_view name, bool is_keras3);
/// Keras's `relu`, with its "negative_slope", "max_value" and "threshold".
Tensor general_relu(const Tensor& x, const Config& options);

/// For a `Dense` or an `EinsumDense` whose kernel is quantised or has LoRA's factors beside it.
/// Empty for any other.
Rule special_projection(Part& part);
/// The same for an `Embedding`, of which it gives the rows.
std::function<Tensor(const Tensor& ids)> special_lookup(Part& part);

/// The rule of a layer of one input, whose result has no mask.
Rule plain(const Layer& layer);
/// The same, but the result has the input's mask.
Rule keeping_mask(const Layer& layer);
/// Gives `layer` its input with the channels last, if the part has them first.
Layer with_channels_last(const Part& part, const Layer& layer);
Padding padding_of(const Config& name);
ResizeMethod resize_method_of(const Config& name);
/// One number for all axes, or one for each.
PerAxis per_axis(const Config& numbers);
/// Scaled to length 1 along `axes`.
Tensor unit_length(const Tensor& x, const Ints& axes, bool is_keras3);

}  // namespace rillet::keras
