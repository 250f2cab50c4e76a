#include "models/keras/new_head.h"

#include <algorithm>

#include "core/unique_names.h"
#include "graph/handles.h"
#include "models/keras/keras_model.h"
#include "models/quantizing/weight_uses.h"
#include "rillet/adapting.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/graph.h"
#include "rillet/math.h"
#include "rillet/nn.h"
#include "rillet/reductions.h"
#include "runtime/call_sites.h"
#include "runtime/replay.h"
#include "tuning/graph_ends.h"

namespace rillet {
namespace tuning {
namespace {

/// A signature that is cut off at the tensor which the head reads. A regularisation loss stays, as
/// its second output.
struct Trunk {
  Trunk(const Model& model, const std::string& key, const std::string& output,
        const std::string& features) {
    std::vector<std::string> wanted;
    if (!features.empty()) wanted.push_back(features);
    const bool is_regularized =
        model.signature(key).outputs.contains(kRegularizationLoss) && output != kRegularizationLoss;
    if (!features.empty() && is_regularized) wanted.emplace_back(kRegularizationLoss);
    flat = flat_signature(model, key, wanted);
    const Output end = output_named(flat, features.empty() ? output : features);
    const std::optional<Output> before =
        features.empty() ? input_of_last_layer(flat.body, end) : std::nullopt;
    drops_last_layer = before.has_value();
    require(drops_last_layer || !features.empty() || !ends_in_softmax(flat.body, end),
            "the layer ahead of the model's softmax is no floating dense one, so a new head has no "
            "clear place. Name the tensor that it should read with --head-from, or load a "
            "quantised LiteRT file with `dequantize`");
    std::vector<Output> ends = {before.value_or(end)};
    if (is_regularized) ends.push_back(output_named(flat, kRegularizationLoss));
    flat.body.outputs = ends;
    flat.body = quantizing::inferred_anew(flat.body, flat.body.inputs);
  }

  const Type& features() const { return flat.body.outputs[0].info().type; }

  formats::FlatSignature flat;
  bool drops_last_layer = false;
};

Tensor apply_head(Tensor x, const std::vector<Variable>& variables, const std::string& activation) {
  const NameScope scope("head");
  x = cast(x, DType::float32);
  if (x.rank() > 2) x = mean(x, range(1, x.rank() - 1));
  const Tensor y = bias_add(matmul(x, variables[0]), variables[1]);
  return activation == "softmax" ? softmax(y) : activation == "sigmoid" ? sigmoid(y) : y;
}

std::vector<Variable> new_head_variables(const Model& model, int64_t inputs, int64_t units) {
  UniqueNames names;
  for (const Variable& variable : model.variables()) names.reserve(variable.name());
  return {Variable(zeros({inputs, units}), {.name = names.claim("head/kernel")}),
          Variable(zeros({units}), {.name = names.claim("head/bias")})};
}

}  // namespace
}  // namespace tuning

NewHead with_new_head(const Model& model, int64_t units, const HeadOptions& options) {
  require(units > 0, "a head needs at least one unit, got {}", units);
  const std::string& activation = options.activation;
  require(activation == "softmax" || activation == "sigmoid" || activation == "linear",
          "a head's activation must be softmax, sigmoid or linear, got '{}'", activation);
  const EagerScope eager;
  const WithoutCallSites unattributed;
  const std::string output =
      options.features.empty()
          ? tuning::output_key(model.signature(options.signature), options.output)
          : "";
  const Model plain = tuning::with_float_products(model);
  const tuning::Trunk trunk(plain, options.signature, output, options.features);
  const Type& features = trunk.features();
  require(is_floating(features.dtype) && features.shape.rank() >= 2 && features.shape.dim(-1) > 0,
          "a head needs floating features with a batch and known channels, but it would get {}. "
          "Name another tensor with --head-from",
          features);
  const std::string place =
      fmt::format("{}, on {} features",
                  trunk.drops_last_layer
                      ? "in the place of the last layer"
                      : fmt::format("after '{}'", output.empty() ? options.features : output),
                  features.shape.dim(-1));

  if (const auto& source = formats::loaded_of(model).keras; source && options.features.empty()) {
    if (auto copy = source->with_head(model.session(),
                                      {units, activation, features, trunk.drops_last_layer})) {
      std::vector<Variable> head;
      std::ranges::copy_if(copy->variables, std::back_inserter(head),
                           [&](const Variable& variable) {
                             return variable.name().starts_with(copy->keras->last_layer() + "/");
                           });
      return {formats::as_model(std::move(*copy)), head, place};
    }
  }
  const std::vector<Variable> head =
      tuning::new_head_variables(model, features.shape.dim(-1), units);
  const tuning::Edit edit = [=](const Model& original, const std::string& key) {
    const formats::FlatSignature cut = tuning::Trunk(original, key, output, options.features).flat;
    std::vector<Type> types;
    for (const Output& input : cut.body.inputs) types.push_back(input.info().type);
    return formats::trace_signature(cut.inputs, types, [&](const std::vector<Tensor>& inputs) {
      const std::vector<Tensor> ends = replay(cut.body, inputs);
      NamedTensors outputs = {
          {activation == "linear" ? "values" : "probabilities",
           tuning::apply_head(ensure_shape(ends[0], features.shape), head, activation)}};
      if (ends.size() > 1) outputs[kRegularizationLoss] = ends[1];
      return outputs;
    });
  };
  return {tuning::edited(plain, options.signature, edit,
                         "the new head does not follow the last layer of a model with one output"),
          head, place};
}

}  // namespace rillet
