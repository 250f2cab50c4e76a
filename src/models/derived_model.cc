#include "models/derived_model.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "core/names.h"
#include "graph/explicit_order.h"
#include "graph/flatten.h"
#include "graph/rewrite.h"
#include "graph/signature.h"
#include "runtime/replay.h"
#include "runtime/session_impl.h"
#include "runtime/trace.h"

namespace rillet::formats {
namespace {

std::string without_first_index(const std::string& tensor) {
  return tensor.ends_with(":0") ? tensor.substr(0, tensor.size() - 2) : tensor;
}

/// An output of the signature, or a tensor of the graph itself.
std::optional<Output> find_outer(const Graph::Impl& graph, const Signature& signature,
                                 const std::string& name) {
  if (signature.outputs.contains(name)) return graph.output(signature.outputs.at(name).tensor);
  if (graph.find(name.substr(0, name.rfind(':'))) != nullptr) return graph.output(name);
  return std::nullopt;
}

/// The tensor whose name ends in `name`. Inlining puts the names of the calls in front.
Output find_inner(Graph::Impl& flat, const std::string& name) {
  const std::string ending = "/" + (name.find(':') == std::string::npos ? name + ":0" : name);
  std::vector<Output> found;
  std::vector<std::string> valid;
  for (Node& node : flat.nodes) {
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (("/" + node.output(i).name()).ends_with(ending)) found.push_back(node.output(i));
    }
    if (!node.inputs.empty() && !node.is(OpKind::variable_read) && !node.is(OpKind::identity)) {
      constexpr std::string_view kCall = "PartitionedCall/";
      const size_t call = node.name.rfind(kCall);
      valid.push_back(node.name.substr(call == std::string::npos ? 0 : call + kCall.size()));
    }
  }
  std::reverse(valid.begin(), valid.end());  // The last layers are the likeliest to be meant.
  if (found.empty()) fail_unknown("tensor", name, valid);
  require(found.size() == 1, "{} tensors end in '{}', from '{}' to '{}'", found.size(), name,
          found.front().name(), found.back().name());
  return found[0];
}

/// Keeps the placeholders that the outputs need, under their keys or else their names.
void keep_needed_inputs(FlatSignature& flat) {
  const std::vector<Output> fed = std::exchange(flat.body.inputs, {});
  const std::vector<std::string> keys = std::exchange(flat.inputs, {});
  const std::vector<bool> needed = needed_nodes(flat.body);
  for (Node& node : flat.body.graph->nodes) {
    if (!needed[node.id] || !node.is(OpKind::placeholder)) continue;
    const size_t place = std::find(fed.begin(), fed.end(), node.output()) - fed.begin();
    flat.body.inputs.push_back(node.output());
    flat.inputs.push_back(place < keys.size() ? keys[place] : node.name);
    if (node.attrs.find(kQuantizedAttr) != nullptr)
      flat.quantized_inputs.insert(flat.inputs.back());
  }
}

Signature::Entry entry_for(Output output) {
  return {output.name(), {output.info().type.dtype, output.info().type.shape}};
}

/// The nodes of inputs and outputs are named after their keys, where those names are free.
Signature add_signature(Graph::Impl& graph, const FlatSignature& flat) {
  Signature signature;
  std::vector<Output> arguments;
  for (size_t i = 0; i < flat.inputs.size(); ++i) {
    const Type& type = flat.body.inputs[i].info().type;
    Attrs attrs = {{"dtype", type.dtype}, {"shape", type.shape}};
    if (flat.quantized_inputs.contains(flat.inputs[i]))
      attrs.set(kQuantizedAttr, std::vector<std::string>{"dtype"});
    arguments.push_back(
        graph.add({.name = flat.inputs[i], .op = "Placeholder", .attrs = attrs}).output());
    signature.inputs[flat.inputs[i]] = entry_for(arguments.back());
  }
  const Subgraph body = copy_into(graph, with_explicit_order(flat.body), arguments,
                                  [](Node& copy, const Node& original, Graph::Impl& /*graph*/) {
                                    // A save gives the variable's own name to a new node.
                                    if (copy.is(OpKind::constant) && original.outputs[0].held)
                                      copy.name += "/handle";
                                  });
  for (size_t i = 0; i < flat.outputs.size(); ++i) {
    Output output = body.outputs[i];
    const std::string name = without_first_index(flat.outputs[i]);
    if (!body.targets.empty() || without_first_index(output.name()) != name) {
      output = graph.add({name, "Identity", {output}, body.targets}).output();
    }
    signature.outputs[flat.outputs[i]] = entry_for(output);
  }
  return signature;
}

std::vector<Variable> variables_in(const Graph::Impl& graph) {
  std::vector<Variable> variables;
  std::set<const VariableState*> seen;
  for (const Node& node : graph.nodes) {
    const auto state =
        node.is(OpKind::constant) ? variable_in(node.outputs.at(0).constant) : nullptr;
    if (state != nullptr && seen.insert(state.get()).second) {
      variables.push_back(Variable::from_handle(node.attr("value").as_tensor()));
    }
  }
  return variables;
}

}  // namespace

FlatSignature trace_signature(const std::vector<std::string>& keys, const std::vector<Type>& types,
                              const SignatureBody& body) {
  Trace trace(Trace::Capture::symbolic);
  std::vector<Tensor> inputs;
  for (const Type& type : types) inputs.push_back(trace.parameter({type}));
  const NamedTensors outputs = body(inputs);
  std::vector<Tensor> results;
  for (const auto& [name, output] : outputs) results.push_back(output);
  const Traced traced = trace.finish(results);
  require(traced.captures.empty(), "a signature uses a tensor of another graph");
  return {flatten_alone(traced.body), keys, keys_of(outputs)};
}

Signature likely_outputs(const LoadedModel& model) {
  Signature signature;
  const ModelSummary summary = summarize(model);
  for (const auto& [name, entry] : summary.likely_signature.outputs) {
    signature.outputs[without_first_index(name)] = entry;
  }
  return signature;
}

FlatSignature flatten_signature(const Session& session, const Signature& signature,
                                std::vector<std::string> outputs) {
  Graph::Impl& graph = session.graph().impl();
  const bool is_whole = outputs.empty() && !signature.inputs.empty();
  FlatSignature flat{.outputs = outputs.empty() ? keys_of(signature.outputs) : std::move(outputs)};
  require(!flat.outputs.empty(), "the model has no outputs: name some");
  Subgraph wanted{graph.shared_from_this()};
  for (const auto& [key, entry] : signature.inputs) {
    flat.inputs.push_back(key);
    const Node& fed = *wanted.inputs.emplace_back(graph.output(entry.tensor)).node;
    if (fed.attrs.find(kQuantizedAttr) != nullptr) flat.quantized_inputs.insert(key);
  }
  for (const std::string& name : flat.outputs) {
    if (const auto output = find_outer(graph, signature, name)) wanted.outputs.push_back(*output);
  }
  if (wanted.outputs.size() < flat.outputs.size()) {
    for (const auto& [key, entry] : signature.outputs) {
      wanted.outputs.push_back(graph.output(entry.tensor));
    }
  }

  flat.body = flatten(wanted, *session.impl().resources);
  for (size_t i = 0; i < flat.inputs.size(); ++i) {
    const Shape& stated = signature.inputs.at(flat.inputs[i]).spec.shape;
    if (stated.has_rank()) flat.body.inputs[i].node->outputs[0].type.shape = stated;
  }
  const std::vector<Output> outer = std::exchange(flat.body.outputs, {});
  auto next_outer = outer.begin();
  for (const std::string& name : flat.outputs) {
    flat.body.outputs.push_back(
        find_outer(graph, signature, name) ? *next_outer++ : find_inner(*flat.body.graph, name));
  }
  if (!is_whole) keep_needed_inputs(flat);
  return flat;
}

FlatSignatures flatten_signatures(const LoadedModel& model) {
  FlatSignatures flat;
  for (const auto& [key, signature] : model.signatures) {
    flat.emplace(key, flatten_signature(model.session, signature));
  }
  if (flat.empty()) {
    flat.emplace(kDefaultSignature, flatten_signature(model.session, likely_outputs(model)));
  }
  return flat;
}

LoadedModel model_of(const FlatSignatures& signatures, const Session& parent) {
  const Graph graph;
  LoadedModel model{Session(graph, parent.impl().options)};
  model.session.impl().resources = parent.impl().resources;
  for (const auto& [key, flat] : signatures) {
    model.signatures[key] = add_signature(graph.impl(), flat);
  }
  model.variables = variables_in(graph.impl());
  return model;
}

}  // namespace rillet::formats
