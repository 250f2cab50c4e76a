#include "models/litert/litert_model.h"

#include <algorithm>
#include <charconv>

#include "models/derived_model.h"
#include "models/litert/program.h"
#include "rillet/text.h"

namespace rillet::litert {
namespace {

using formats::litert::SignatureRecord;

/// "node" and 1 for "node:1". The index is -1 if there is none.
std::pair<std::string, int> split_name(const std::string& name) {
  constexpr int kMostOutputs = 1024;
  const size_t colon = name.rfind(':');
  int index = -1;
  const char* const end = name.data() + name.size();
  if (colon == std::string::npos || std::from_chars(&name[colon + 1], end, index).ptr != end ||
      index < 0 || index > kMostOutputs)
    return {name, -1};
  return {name.substr(0, colon), index};
}

/// A file without signatures has that of its first subgraph, with its tensors' names as keys.
std::map<std::string, SignatureRecord> signatures_in(const formats::litert::File& file) {
  if (!file.signatures.empty()) return file.signatures;
  const SubgraphRecord& main = file.subgraphs[0];
  const auto by_name = [&](const std::vector<int>& tensors) {
    std::map<std::string, int> keys;
    UniqueNames names;
    for (const int tensor : tensors) {
      const std::string& name = main.tensors[tensor].name;
      keys[names.claim(name.empty()           ? "tensor"
                       : name.ends_with(":0") ? split_name(name).first
                                              : name)] = tensor;
    }
    return keys;
  };
  return {
      {std::string(formats::kDefaultSignature), {0, by_name(main.inputs), by_name(main.outputs)}}};
}

class SignatureTracer {
 public:
  SignatureTracer(Program& program, const SignatureRecord& signature)
      : program_(program),
        signature_(signature),
        subgraph_(program.subgraph(static_cast<int64_t>(signature.subgraph))) {
    require(!signature.outputs.empty(), "a signature has no outputs");
    for (const int tensor : subgraph_.inputs) {
      const TensorRecord& input = subgraph_.tensors[tensor];
      const auto key = std::ranges::find(signature.inputs, tensor,
                                         [](const auto& entry) { return entry.second; });
      require(key != signature.inputs.end(), "a signature lacks the input '{}'",
              printable(input.name));
      keys_.push_back(key->first);
      types_.push_back({program.dtype_in_graph(input), input.signature});
    }
  }

  formats::FlatSignature trace() const {
    formats::FlatSignature declared = trace_for(types_);
    return takes_any_batch(declared) ? trace_for(with_batch(kUnknownDim)) : declared;
  }

 private:
  formats::FlatSignature trace_for(const std::vector<Type>& types) const {
    return formats::trace_signature(keys_, types, [&](const Tensors& inputs) {
      std::vector<int> wanted;
      for (const auto& [key, tensor] : signature_.outputs) wanted.push_back(tensor);
      const Tensors results =
          program_.call(static_cast<int64_t>(signature_.subgraph), inputs, wanted);
      NamedTensors outputs;
      for (const auto& [key, tensor] : signature_.outputs)
        outputs.emplace(key, results[outputs.size()]);
      return outputs;
    });
  }

  std::vector<Type> with_batch(int64_t size) const {
    std::vector<Type> types = types_;
    for (Type& type : types) type.shape[0] = size;
    return types;
  }

  /// Older files say 1 for a batch of any size. That is so if another size reaches all the outputs.
  bool takes_any_batch(const formats::FlatSignature& declared) const {
    constexpr int64_t kTrialBatch = 3;
    const auto is_single = [](const Shape& shape) {
      return shape.rank() >= 2 && shape[0] == 1 && shape.is_fully_known();
    };
    if (types_.empty() || program_.has_state() ||
        !std::ranges::all_of(types_, is_single, &Type::shape))
      return false;
    try {
      const formats::FlatSignature trial = trace_for(with_batch(kTrialBatch));
      return std::ranges::equal(declared.body.outputs, trial.body.outputs,
                                [&](const Output& one, const Output& many) {
                                  Shape expected = one.info().type.shape;
                                  if (expected.rank() < 1 || expected[0] != 1) return false;
                                  expected[0] = kTrialBatch;
                                  return many.info().type.shape == expected;
                                });
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      return false;
    }
  }

  Program& program_;
  const SignatureRecord& signature_;
  const SubgraphRecord& subgraph_;
  std::vector<std::string> keys_;
  std::vector<Type> types_;
};

/// Lets the ends of a signature be named as the file's tensors too, such as "PartitionedCall:1".
void name_ends(Graph::Impl& graph, Signature& signature, const SignatureRecord& record,
               const SubgraphRecord& subgraph) {
  for (auto& [key, entry] : signature.inputs) {
    Node& placeholder = *graph.output(entry.tensor).node;
    const auto [name, index] = split_name(subgraph.tensors[record.inputs.at(key)].name);
    if (index > 0 || name.empty() || graph.find(name) != nullptr) continue;
    const std::string before = entry.tensor;
    graph.rename(placeholder, name);
    entry.tensor = placeholder.output().name();
    for (auto& [output_key, output] : signature.outputs) {
      if (output.tensor == before) output.tensor = entry.tensor;
    }
  }
  std::map<std::string, std::map<int, Output>> by_node;
  for (auto& [key, entry] : signature.outputs) {
    const auto [name, index] = split_name(subgraph.tensors[record.outputs.at(key)].name);
    // The name goes to the node that also waits for the updates of state.
    Node& last = *graph.output(entry.tensor).node;
    if (index < 0 && !last.control_inputs.empty() && last.inputs.size() == 1 &&
        last.inputs[0].node->name == name && !last.inputs[0].node->is(OpKind::placeholder)) {
      graph.rename(*last.inputs[0].node, name + "/value");
      graph.rename(last, name);
      entry.tensor = last.output().name();
    }
    if (index >= 0 && graph.find(name) == nullptr)
      by_node[name][index] = graph.output(entry.tensor);
  }
  for (const auto& [name, outputs] : by_node) {
    std::vector<Output> all;
    for (const auto& [index, output] : outputs) all.resize(index + 1, output);
    graph.add({name, "IdentityN", all});
  }
}

}  // namespace

formats::LoadedModel load(const formats::litert::File& file, const LoadOptions& options,
                          const Session& parent) {
  Program program(file, options.dequantize);
  const std::map<std::string, SignatureRecord> signatures = signatures_in(file);
  formats::FlatSignatures flat;
  for (const auto& [key, signature] : signatures)
    flat.emplace(key, SignatureTracer(program, signature).trace());
  formats::LoadedModel model = formats::model_of(flat, parent);
  for (const auto& [key, signature] : signatures)
    name_ends(model.session.graph().impl(), model.signatures.at(key), signature,
              file.subgraphs[signature.subgraph]);
  return model;
}

}  // namespace rillet::litert
