// Nothing in a file says which functions a signature was traced through, and it may well scale its
// inputs or add a softmax. So the inference trace of each function is looked for in the signature,
// op by op, and gives way to the training trace where it is found.
#include "models/training_mode.h"

#include <algorithm>
#include <set>

#include "graph/handles.h"
#include "graph/op_def.h"
#include "models/derived_model.h"
#include "models/object_tree.h"
#include "models/saved_traces.h"
#include "models/substitution.h"
#include "rillet/math.h"
#include "runtime/replay.h"
#include "runtime/session_impl.h"

namespace rillet::formats {
namespace {

using VariableStates = std::set<const HostObject*>;

/// One function's traces for the same arguments.
struct Modes {
  SavedTrace inference;
  SavedTrace training;
  VariableStates variables;
};

bool overlap(const VariableStates& a, const VariableStates& b) {
  return std::ranges::any_of(a, [&](const HostObject* one) { return b.contains(one); });
}

bool have_same_interface(const SavedTrace& a, const SavedTrace& b) {
  const auto same_result = [](const SavedTrace::Leaf& x, const SavedTrace::Leaf& y) {
    return x.key == y.key && x.type.dtype == y.type.dtype &&
           x.type.shape.is_compatible_with(y.type.shape);
  };
  return a.required_types() == b.required_types() &&
         std::ranges::equal(a.results, b.results, same_result) &&
         std::ranges::count(a.captures, nullptr) + std::ranges::count(b.captures, nullptr) == 0;
}

/// The outputs of `flat`, but before any last activation that `other` lacks. Some models give
/// logits in training and probabilities otherwise, and the loss is for what the signature gives.
std::vector<Output> comparable_outputs(const Subgraph& flat, const Subgraph& other) {
  static const std::set<std::string> kActivations = {"LogSoftmax", "Sigmoid", "Softmax"};
  std::vector<Output> outputs = flat.outputs;
  for (Output& output : outputs) {
    const Node& last = *behind_identities(output).node;
    const auto uses = [&](const Subgraph& trace) {
      return std::ranges::count(trace.graph->nodes, last.op, &Node::op);
    };
    if (kActivations.contains(last.op) && uses(other) < uses(flat)) output = last.inputs[0];
  }
  return outputs;
}

class ModeSwitcher {
 public:
  ModeSwitcher(const LoadedModel& model, const std::vector<Variable>& frozen)
      : resources_(*model.session.impl().resources) {
    for (const Variable& variable : frozen)
      frozen_.insert(variable_in(to_array(variable.handle())).get());
    const SavedTraces saved(model.objects, model.session.graph());
    for (int object = 0; object < saved.num_objects(); ++object) add_modes(saved, object);
    // A model comes before its layers.
    std::ranges::stable_sort(functions_, std::greater(),
                             [](const Modes& modes) { return modes.variables.size(); });
  }

  /// Returns whether anything changed.
  bool switch_to_training(Subgraph& flat) const {
    const VariableStates used = variables_used_in(flat);
    bool has_changed = false;
    VariableStates settled;
    for (const Modes& modes : functions_) {
      if (!overlap(modes.variables, used) || overlap(modes.variables, settled)) continue;
      std::optional<Subgraph> inference = flatten_if_supported(modes.inference);
      if (!inference || !contains_computation(flat, *inference)) continue;
      std::optional<Subgraph> training = usable_training_trace(modes);
      if (!training) continue;
      inference->outputs = comparable_outputs(*inference, *training);
      training->outputs = comparable_outputs(*training, *inference);
      if (!same_computation(*inference, *training) || !assigned_in(*training).empty()) {
        if (!substitute(flat, *inference, *training)) continue;
        has_changed = true;
      }
      settled.insert(modes.variables.begin(), modes.variables.end());
    }
    return has_changed;
  }

 private:
  void add_modes(const SavedTraces& saved, int object) {
    const std::vector<SavedTrace> for_training = saved.traces(object, {.training = true});
    if (for_training.empty()) return;
    for (SavedTrace& inference : saved.traces(object, {})) {
      const auto training = std::ranges::find_if(
          for_training, [&](const SavedTrace& one) { return have_same_interface(one, inference); });
      if (training == for_training.end()) continue;
      VariableStates variables = variables_of(inference);
      functions_.push_back({std::move(inference), *training, std::move(variables)});
    }
  }

  VariableStates variables_of(const SavedTrace& trace) const {
    VariableStates variables;
    for (const Node* node : trace.captures) {
      if (node->def == nullptr || !node->def->resource) continue;
      const Handle resource = resources_.named_by(*node);
      if (dynamic_cast<const VariableState*>(resource.get()) != nullptr)
        variables.insert(resource.get());
    }
    return variables;
  }

  static Subgraph call_of(const SavedTrace& trace) {
    return add_call(std::make_shared<Graph::Impl>(), trace, "training");
  }

  /// A trace that cannot run is no part of a signature that can.
  std::optional<Subgraph> flatten_if_supported(const SavedTrace& trace) const {
    try {
      return flatten(call_of(trace), resources_);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unimplemented) throw;
      return std::nullopt;
    }
  }

  VariableStates frozen_assigned_in(const Subgraph& flat) const {
    VariableStates assigned;
    for (const auto& variable : assigned_in(flat)) {
      if (frozen_.contains(variable.get())) assigned.insert(variable.get());
    }
    return assigned;
  }

  /// The layers that would change a frozen variable go back to their own inference traces.
  std::optional<Subgraph> usable_training_trace(const Modes& modes) const {
    Subgraph training = flatten(call_of(modes.training), resources_);
    VariableStates changing = frozen_assigned_in(training);
    for (auto layer = functions_.rbegin(); layer != functions_.rend() && !changing.empty();
         ++layer) {
      if (&*layer == &modes) break;
      if (overlap(layer->variables, changing) &&
          substitute(training, flatten(call_of(layer->training), resources_),
                     flatten(call_of(layer->inference), resources_))) {
        changing = frozen_assigned_in(training);
      }
    }
    return changing.empty() ? std::optional(training) : std::nullopt;
  }

  ResourceStore& resources_;
  VariableStates frozen_;
  std::vector<Modes> functions_;
};

/// Keras 2 saves a function for each regularised weight. A layer lists those of its own weights and
/// of its layers', but none from further down.
std::vector<Subgraph> saved_regularizers(const LoadedModel& model) {
  const ObjectTree objects(*model.objects.graph);
  const SavedTraces saved(model.objects, model.session.graph());
  std::set<int> functions;
  for (int object = 0; object < saved.num_objects(); ++object) {
    if (const std::optional<int> list = objects.child(object, "regularization_losses")) {
      for (const int function : objects.children(*list)) functions.insert(function);
    }
  }
  std::vector<Subgraph> calls;
  for (const int function : functions) {
    const std::vector<SavedTrace> traces = saved.traces(function, {});
    if (traces.empty() || !traces[0].parameters.empty()) continue;
    calls.push_back(flatten(add_call(std::make_shared<Graph::Impl>(), traces[0], "regularizer"),
                            *model.session.impl().resources));
  }
  return calls;
}

FlatSignature regularized(const FlatSignature& flat, const std::vector<Subgraph>& regularizers) {
  std::vector<Type> types;
  for (const Output& input : flat.body.inputs) types.push_back(input.info().type);
  return trace_signature(flat.inputs, types, [&](const std::vector<Tensor>& inputs) {
    NamedTensors outputs;
    for (const Tensor& output : replay(flat.body, inputs))
      outputs[flat.outputs[outputs.size()]] = output;
    std::vector<Tensor> penalties;
    for (const Subgraph& regularizer : regularizers)
      penalties.push_back(replay(regularizer, {}).at(0));
    add_regularization_loss(outputs, penalties);
    return outputs;
  });
}

}  // namespace

void add_regularization_loss(NamedTensors& outputs, const std::vector<Tensor>& penalties) {
  require(penalties.empty() || !outputs.contains(kRegularizationLoss),
          "the model has an output '{}' already", kRegularizationLoss);
  for (const Tensor& penalty : penalties) {
    Tensor& total = outputs[kRegularizationLoss];
    total = total.defined() ? total + cast(penalty, DType::float32) : cast(penalty, DType::float32);
  }
}

std::optional<LoadedModel> in_training_mode(const LoadedModel& model, const Signature& signature,
                                            const TrainingModeOptions& options) {
  if (model.objects.graph == nullptr) return std::nullopt;
  FlatSignatures flat;
  FlatSignature& only =
      flat.emplace(kDefaultSignature, flatten_signature(model.session, signature)).first->second;
  const bool has_switched = ModeSwitcher(model, options.frozen).switch_to_training(only.body);
  const std::vector<Subgraph> regularizers =
      options.regularization_loss ? saved_regularizers(model) : std::vector<Subgraph>();
  if (!has_switched && regularizers.empty()) return std::nullopt;
  if (!regularizers.empty()) only = regularized(only, regularizers);
  return model_of(flat, model.session);
}

std::vector<Variable> assigned_variables(const Session& session, const Signature& signature) {
  std::vector<Variable> variables;
  for (const auto& state : assigned_in(flatten_signature(session, signature).body))
    variables.push_back(Variable::from_handle(to_tensor(Array::holding(DType::resource, state))));
  return variables;
}

}  // namespace rillet::formats
