// Models that are made from other models, or from traced functions.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/subgraph.h"
#include "models/loader.h"

namespace rillet::formats {

inline constexpr std::string_view kDefaultSignature = "serving_default";

/// A signature as a flat subgraph, with the key of each input and output.
struct FlatSignature {
  Subgraph body;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The keys of the inputs whose file calls their dtype quantised.
  std::set<std::string> quantized_inputs = {};
};
using FlatSignatures = std::map<std::string, FlatSignature, std::less<>>;

using SignatureBody = std::function<NamedTensors(const std::vector<Tensor>& inputs)>;
FlatSignature trace_signature(const std::vector<std::string>& keys, const std::vector<Type>& types,
                              const SignatureBody& body);

/// The outputs that a model without signatures seems to have.
Signature likely_outputs(const LoadedModel& model);

/// `outputs` are named as for `Model::submodel`. Placeholders that are needed become inputs.
FlatSignature flatten_signature(const Session& session, const Signature& signature,
                                std::vector<std::string> outputs = {});
/// A model without signatures gets a default one.
FlatSignatures flatten_signatures(const LoadedModel& model);

/// A model with one graph for all the signatures, in which edges alone keep effects in order. It
/// shares the options and the resources of `parent`.
LoadedModel model_of(const FlatSignatures& signatures, const Session& parent);

}  // namespace rillet::formats
