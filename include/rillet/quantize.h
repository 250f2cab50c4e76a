// Making a model smaller and faster by storing its weights in fewer bits.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rillet/model.h"

namespace rillet {

/// From the narrowest to the widest.
enum class WeightType : uint8_t {
  /// With a scale and a zero point for each group of weights.
  int4,
  /// With a scale for each channel.
  int8,
  float16,
  float32,
};
RILLET_API std::string_view to_string(WeightType type);

struct QuantizeOptions {
  WeightType weights = WeightType::int8;
  /// Multiplies in int8 too, where the weights are int8. It needs examples.
  bool activations = false;
  /// Batches of inputs for the signature, on which it calibrates and measures.
  std::vector<NamedTensors> examples = {};
  /// The most that `QuantizedModel::change` may be. The most sensitive weights stay wider to meet
  /// it.
  std::optional<double> tolerance = {};
  /// The signature's key, or empty for the default. All signatures are kept.
  std::string signature = {};
  /// How many int4 weights of a channel share a scale.
  int64_t group_size = 32;
};

struct QuantizedModel {
  /// Of standard ops, so that TensorFlow runs what `save` writes.
  Model model;
  /// What became of each weight that a product or a lookup uses, by its name.
  std::map<std::string, WeightType> weights;
  /// How many products are taken in int8, in the signature that has most.
  int64_t integer_products = 0;
  /// Of all the variables, with the new scales.
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
  /// Of the output that changes most on the examples: the root mean square of its error over that
  /// of its values, or the share of its elements that differ if it is no floating one.
  std::optional<double> change = {};
};

/// The original stays as it is, and shares its other variables with the result.
RILLET_API QuantizedModel quantize(const Model& model, const QuantizeOptions& options = {});

}  // namespace rillet
