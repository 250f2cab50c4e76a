#include "rillet/saving.h"

#include "core/names.h"
#include "models/derived_model.h"
#include "models/new_saved_model.h"

namespace rillet {
namespace {

formats::FlatSignature trace_function(const std::string& key, const SignatureFunction& function) {
  require(function.body != nullptr, "the signature '{}' has no body", key);
  const std::vector<std::string> keys = keys_of(function.inputs);
  std::vector<Type> types;
  for (const auto& [name, spec] : function.inputs) {
    require(spec.dtype != DType::invalid, "the input '{}' has no dtype", name);
    types.push_back({spec.dtype, spec.shape});
  }
  return formats::trace_signature(keys, types, [&](const std::vector<Tensor>& given) {
    NamedTensors inputs;
    for (size_t i = 0; i < keys.size(); ++i) inputs[keys[i]] = given[i];
    NamedTensors outputs = function.body(inputs);
    require(!outputs.empty(), "the signature '{}' has no outputs", key);
    return outputs;
  });
}

}  // namespace

void save_model(const std::string& folder,
                const std::map<std::string, SignatureFunction>& signatures) {
  require(!signatures.empty(), "a SavedModel needs a signature");
  formats::FlatSignatures flat;
  for (const auto& [key, function] : signatures) flat.emplace(key, trace_function(key, function));
  formats::write_saved_model_folder(folder, formats::new_saved_model(flat));
}

void save_model(const std::string& folder, const SignatureFunction& serving_default) {
  std::map<std::string, SignatureFunction> signatures;
  signatures.emplace(formats::kDefaultSignature, serving_default);
  save_model(folder, signatures);
}

void save_graph(const std::string& path, const Graph& graph, const SaveGraphOptions& options) {
  formats::write_graph_def(path, graph, options);
}

}  // namespace rillet
