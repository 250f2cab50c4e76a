#include "rillet/saving.h"

#include "core/names.h"
#include "models/derived_model.h"
#include "models/new_saved_model.h"
#include "runtime/replay.h"
#include "runtime/trace.h"

namespace rillet {
namespace {

formats::FlatSignature trace_signature(const std::string& key, const SignatureFunction& function) {
  require(function.body != nullptr, "the signature '{}' has no body", key);
  Trace trace(Trace::Capture::symbolic);
  NamedTensors inputs;
  for (const auto& [name, spec] : function.inputs) {
    require(spec.dtype != DType::invalid, "the input '{}' has no dtype", name);
    inputs[name] = trace.parameter({{spec.dtype, spec.shape}});
  }
  const NamedTensors outputs = function.body(inputs);
  require(!outputs.empty(), "the signature '{}' has no outputs", key);
  std::vector<Tensor> results;
  for (const auto& [name, output] : outputs) results.push_back(output);
  const Traced traced = trace.finish(results);
  require(traced.captures.empty(), "the signature '{}' uses a tensor of another graph", key);
  return {flatten_alone(traced.body), keys_of(inputs), keys_of(outputs)};
}

}  // namespace

void save_model(const std::string& folder,
                const std::map<std::string, SignatureFunction>& signatures) {
  require(!signatures.empty(), "a SavedModel needs a signature");
  formats::FlatSignatures flat;
  for (const auto& [key, function] : signatures) flat.emplace(key, trace_signature(key, function));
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
