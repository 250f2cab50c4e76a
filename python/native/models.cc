// Loading and saving models, graphs and checkpoints.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "binding.h"
#include "rillet/model.h"
#include "rillet/quantize.h"
#include "rillet/saving.h"

namespace rillet::python {
namespace {

using TracedSignature =
    std::pair<std::map<std::string, TensorSpec>, std::function<TensorMap(const TensorMap&)>>;

/// Types go by their numbers.
auto quantize_model(const Model& model, int weights, bool activations,
                    const std::vector<TensorMap>& examples, std::optional<double> tolerance,
                    const std::string& signature, int64_t group_size) {
  QuantizeOptions options = {
      static_cast<WeightType>(weights), activations, {}, tolerance, signature, group_size};
  for (const TensorMap& batch : examples) options.examples.push_back(as_named(batch));
  const QuantizedModel result = quantize(model, options);
  std::map<std::string, int> types;
  for (const auto& [name, type] : result.weights) types[name] = static_cast<int>(type);
  return std::tuple(result.model, types, result.integer_products, result.bytes_before,
                    result.bytes_after, result.change);
}

void save_signatures(const std::string& folder,
                     const std::map<std::string, TracedSignature>& given) {
  std::map<std::string, SignatureFunction> signatures;
  for (const auto& [key, traced] : given) {
    const auto* body = &traced.second;
    signatures[key] = {traced.first,
                       [body](const NamedTensors& x) { return as_named((*body)(x)); }};
  }
  save_model(folder, signatures);
}

TensorMap read_checkpoint(const std::string& path) {
  const Checkpoint checkpoint(path);
  TensorMap tensors;
  for (const auto& [key, spec] : checkpoint.specs()) {
    if (spec.dtype != DType::variant) tensors[key] = checkpoint.read(key);
  }
  return tensors;
}

void bind_descriptions(nb::module_& module) {
  nb::class_<Task>(module, "Task")
      .def(nb::init<>())
      .def_rw("signature", &Task::signature)
      .def_rw("output", &Task::output)
      .def_rw("label", &Task::label)
      .def_rw("loss", &Task::loss)
      .def_rw("classes", &Task::classes)
      .def_rw("columns", &Task::columns)
      .def_rw("pixel_range", &Task::pixel_range)
      .def_rw("image_size", &Task::image_size)
      .def_rw("sample_rate", &Task::sample_rate);
  nb::class_<Signature::Entry>(module, "SignatureEntry")
      .def_ro("tensor", &Signature::Entry::tensor)
      .def_ro("spec", &Signature::Entry::spec);
  nb::class_<Signature>(module, "Signature")
      .def_ro("inputs", &Signature::inputs)
      .def_ro("outputs", &Signature::outputs);
  nb::class_<ModelSummary>(module, "ModelSummary")
      .def_ro("likely_signature", &ModelSummary::likely_signature)
      .def_ro("parameters", &ModelSummary::parameters)
      .def_ro("ops", &ModelSummary::ops)
      .def_ro("missing_ops", &ModelSummary::missing_ops);
}

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def(
          "call",
          [](const Model& model, std::string_view key, const TensorMap& inputs) -> TensorMap {
            return model.call(key, as_named(inputs));
          },
          kWithoutGil)
      .def(
          "function",
          [](const Model& model, std::string_view path, bool training,
             const std::map<std::string, std::variant<bool, int64_t, double, std::string>>& given) {
            SavedFunctionOptions options = {.training = training};
            for (const auto& [name, value] : given)
              options.arguments.set(name, std::visit([](auto one) { return Attr(one); }, value));
            return model.function(path, options);
          },
          kWithoutGil)
      .def(
          "in_training_mode",
          [](const Model& model, const std::string& key, const std::vector<Variable>& frozen,
             bool regularization_loss) {
            return model.in_training_mode({key, frozen, regularization_loss});
          },
          kWithoutGil)
      .def("signatures", &Model::signatures)
      .def("signature", &Model::signature)
      .def("variables", &Model::variables)
      .def("variable", &Model::variable)
      .def("freeze", &Model::freeze)
      .def("submodel", &Model::submodel, kWithoutGil)
      .def("variables_to_constants", &Model::variables_to_constants, kWithoutGil)
      .def("constants_to_variables", &Model::constants_to_variables, kWithoutGil)
      .def("save", &Model::save, kWithoutGil)
      .def("check_savable", &Model::check_savable, kWithoutGil)
      .def("task", &Model::task)
      .def("with_task", &Model::with_task, kWithoutGil)
      .def("summary", &Model::summary, kWithoutGil)
      .def("session", &Model::session);
}

}  // namespace

void bind_models(nb::module_& module) {
  bind_descriptions(module);
  bind_model(module);
  nb::class_<CustomLayerCall>(module, "CustomLayerCall")
      .def_ro("name", &CustomLayerCall::name)
      .def_ro("config", &CustomLayerCall::config)
      .def_ro("training", &CustomLayerCall::training)
      .def("inputs", [](const CustomLayerCall& call) { return call.inputs; })
      .def("weights", [](const CustomLayerCall& call) { return call.weights; })
      .def("masks", [](const CustomLayerCall& call) {
        std::vector<std::optional<Tensor>> masks;
        for (const Tensor& mask : call.masks)
          masks.push_back(mask.defined() ? std::optional(mask) : std::nullopt);
        return masks;
      });
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<std::vector<std::string>, std::string, bool, RuntimeOptions,
                    std::optional<size_t>, std::vector<std::string>,
                    std::map<std::string, CustomLayer>, bool>());
  module.def("load", load, kWithoutGil);
  module.def("load_from_memory", [](const nb::bytes& contents, const LoadOptions& options) {
    const std::string_view bytes(contents.c_str(), contents.size());
    const ReleasedGil released;
    return load_from_memory(bytes, options);
  });
  module.def("quantize", quantize_model, kWithoutGil);
  module.def("save_model", save_signatures, kWithoutGil);
  module.def(
      "save_graph",
      [](const std::string& path, const Graph& graph, bool text, const std::string& checkpoint) {
        save_graph(path, graph, {.text = text, .checkpoint = checkpoint});
      },
      kWithoutGil);
  module.def("load_checkpoint", read_checkpoint, kWithoutGil);
  module.def(
      "save_checkpoint",
      [](const std::string& prefix, const TensorMap& tensors) {
        save_checkpoint(prefix, as_named(tensors));
      },
      kWithoutGil);
}

}  // namespace rillet::python
