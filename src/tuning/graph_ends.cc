#include "tuning/graph_ends.h"

#include <algorithm>
#include <set>

#include "core/names.h"
#include "models/keras/keras_model.h"
#include "models/quantizing/weight_uses.h"
#include "train/variables.h"

namespace rillet::tuning {
namespace {

bool only_converts(const Node& node) {
  return (node.is(OpKind::identity) && node.inputs.size() == 1) || node.op == "EnsureShape" ||
         node.op == "Snapshot" ||
         (node.op == "Cast" && is_floating(node.inputs[0].info().type.dtype));
}

std::optional<double> scalar_constant(Output output) {
  while (only_converts(*output.node) || output.node->op == "Cast") output = output.node->inputs[0];
  const Array& value = output.info().constant;
  return value.defined() && value.size() == 1 && value.dtype() != DType::string
             ? std::optional(value.to_double())
             : std::nullopt;
}

/// As a dequantised LiteRT model keeps a tensor within its range, and unlike a rectifier.
bool only_bounds(const Node& node) {
  if (node.op != "ClipByValue") return false;
  const std::string& before = node.inputs[0].node->op;
  return before == "Softmax" || before == "Sigmoid" ||
         scalar_constant(node.inputs[1]).value_or(0) < 0;
}

bool divides_by_white(const Node& node) {
  if (node.op != "Mul" && node.op != "RealDiv") return false;
  std::optional<double> number = scalar_constant(node.inputs[1]);
  if (!number && node.op == "Mul") number = scalar_constant(node.inputs[0]);
  const double divisor = node.op == "Mul" ? 1 / number.value_or(1) : number.value_or(1);
  return divisor >= 127 && divisor <= 256.5;
}

}  // namespace

Model with_signature(const Model& model, const std::string& output) {
  if (!model.signatures().empty()) return model;
  return model.submodel(output.empty() ? std::vector<std::string>() : std::vector{output});
}

Model with_float_products(const Model& model) {
  const auto& source = formats::loaded_of(model).keras;
  auto copy = source ? source->with_float_products(model.session()) : std::nullopt;
  return copy ? formats::as_model(std::move(*copy)).with_task(model.task()) : model;
}

formats::FlatSignature flat_signature(const Model& model, const std::string& key,
                                      std::vector<std::string> outputs) {
  formats::FlatSignature flat =
      formats::flatten_signature(model.session(), model.signature(key), std::move(outputs));
  flat.body = quantizing::inferred_anew(flat.body, flat.body.inputs);
  return flat;
}

std::string output_key(const Signature& signature, const std::string& wanted) {
  require(!wanted.empty() || signature.outputs.size() == 1,
          "choose the output with --fetch, one of: {}",
          join(keys_of(signature.outputs), kNamesInMessage));
  if (wanted.empty()) return signature.outputs.begin()->first;
  find_named(signature.outputs, wanted, "output");
  return wanted;
}

Output output_named(const formats::FlatSignature& flat, const std::string& key) {
  return flat.body.outputs.at(std::ranges::find(flat.outputs, key) - flat.outputs.begin());
}

std::pair<Squashing, Output> last_squashing(Output output) {
  Output last = output;
  while (only_converts(*last.node) || only_bounds(*last.node)) last = last.node->inputs[0];
  if (last.node->op == "Softmax") return {Squashing::softmax, last.node->inputs[0]};
  if (last.node->op == "Sigmoid") return {Squashing::sigmoid, last.node->inputs[0]};
  return {Squashing::none, output};
}

std::optional<Output> input_of_last_layer(const Subgraph& flat, Output output) {
  static const std::set<std::string> kAfterProduct = {"Softmax", "LogSoftmax", "Sigmoid",
                                                      "Reshape", "Squeeze",    "BiasAdd"};
  const std::vector<bool> varies = quantizing::depend_on_inputs(*flat.graph);
  while (true) {
    const Node& node = *output.node;
    const bool has_fixed_operand = node.inputs.size() == 2 && !varies[node.inputs[1].node->id];
    if (quantizing::form_in_product(node) && has_fixed_operand) {
      const Shape& weight = node.inputs[1].info().type.shape;
      const bool is_pointwise =
          !node.op.starts_with("Conv") ||
          (quantizing::is_plain_convolution(node) && weight[0] == 1 && weight[1] == 1);
      if (!is_pointwise || !is_floating(node.outputs[0].type.dtype)) return std::nullopt;
      // tf.tensordot joins the leading axes first, and with them the examples.
      const Output x = node.inputs[0];
      const bool is_tensordot =
          x.node->op == "Reshape" && x.node->name.find("Tensordot") != std::string::npos;
      return is_tensordot ? x.node->inputs[0] : x;
    }
    const bool adjusts =
        has_fixed_operand && (node.op == "AddV2" || node.op == "Add" || node.op == "Mul");
    if (!only_converts(node) && !only_bounds(node) && !adjusts && !kAfterProduct.contains(node.op))
      return std::nullopt;
    output = node.inputs[0];
  }
}

bool ends_in_softmax(const Subgraph& flat, Output output) {
  std::vector<bool> follows(flat.graph->nodes.size());
  for (const Node& node : flat.graph->nodes) {
    const bool goes_on =
        !quantizing::form_in_product(node) &&
        std::ranges::any_of(node.inputs, [&](Output one) { return follows[one.node->id]; });
    follows[node.id] = (node.op == "Softmax" || goes_on) && !node.outputs.empty() &&
                       node.outputs[0].type.shape == output.info().type.shape;
  }
  return follows[output.node->id];
}

bool scales_pixels(const Model& model, const std::string& signature, const std::string& input) {
  const formats::FlatSignature flat = flat_signature(model, signature);
  std::vector<bool> holds_pixels(flat.body.graph->nodes.size());
  holds_pixels[flat.body.inputs.at(std::ranges::find(flat.inputs, input) - flat.inputs.begin())
                   .node->id] = true;
  for (const Node& node : flat.body.graph->nodes) {
    if (std::ranges::none_of(node.inputs, [&](Output one) { return holds_pixels[one.node->id]; }))
      continue;
    if (divides_by_white(node)) return true;
    holds_pixels[node.id] =
        !quantizing::form_in_product(node) && node.op != "Shape" && node.op != "Mul";
  }
  return false;
}

Model edited(const Model& model, const std::string& key, const Edit& edit,
             const std::string& change) {
  formats::FlatSignatures flat;
  flat.emplace(key.empty() ? formats::kDefaultSignature : key, edit(model, key));
  formats::LoadedModel loaded = formats::model_of(flat, model.session());
  VariableSet variables;
  for (const Variable& variable : loaded.variables) variables.insert(variable);
  // The training mode may have further state, such as the seed of a dropout.
  for (const Variable& variable : model.variables()) {
    if (!variable.trainable()) variables.insert(variable);
  }
  loaded.variables = variables.in_order();
  const formats::LoadedModel& original = formats::loaded_of(model);
  loaded.beyond_keras = original.keras ? change : original.beyond_keras;
  loaded.training_mode = [=](const TrainingModeOptions& options) -> std::optional<Model> {
    const std::optional<Model> training =
        model.in_training_mode({key, options.frozen, options.regularization_loss});
    return training ? std::optional(edited(*training, {}, edit, change)) : std::nullopt;
  };
  return formats::as_model(std::move(loaded));
}

}  // namespace rillet::tuning
