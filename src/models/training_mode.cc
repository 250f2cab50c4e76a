// Nothing in a file says which functions a signature was traced through, and it may well scale its
// inputs or add a softmax. So the inference trace of each function is looked for in the signature,
// op by op, and gives way to the training trace where it is found.
#include "models/training_mode.h"

#include <algorithm>
#include <set>

#include "graph/handles.h"
#include "graph/op_def.h"
#include "models/derived_model.h"
#include "models/saved_traces.h"
#include "models/substitution.h"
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

/// Some models give logits in training and probabilities otherwise, which need different losses.
bool has_activation_that_other_lacks(const Subgraph& flat, const Subgraph& other) {
  static const std::set<std::string> kActivations = {"LogSoftmax", "Sigmoid", "Softmax"};
  return std::ranges::any_of(flat.outputs, [&](const Output& output) {
    const std::string& op = behind_identities(output).node->op;
    return kActivations.contains(op) && std::ranges::count(other.graph->nodes, op, &Node::op) <
                                            std::ranges::count(flat.graph->nodes, op, &Node::op);
  });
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
      const Subgraph call = call_of(modes.inference);
      if (!missing_ops(call).empty()) continue;
      const Subgraph inference = flatten(call, resources_);
      if (!contains_computation(flat, inference)) continue;
      const std::optional<Subgraph> training = usable_training_trace(modes, inference);
      if (!training) continue;
      if (!same_computation(inference, *training) || !assigned_in(*training).empty()) {
        if (!substitute(flat, inference, *training)) continue;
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

  VariableStates frozen_assigned_in(const Subgraph& flat) const {
    VariableStates assigned;
    for (const auto& variable : assigned_in(flat)) {
      if (frozen_.contains(variable.get())) assigned.insert(variable.get());
    }
    return assigned;
  }

  /// The layers that would change a frozen variable go back to their own inference traces.
  std::optional<Subgraph> usable_training_trace(const Modes& modes,
                                                const Subgraph& inference) const {
    Subgraph training = flatten(call_of(modes.training), resources_);
    if (has_activation_that_other_lacks(inference, training) ||
        has_activation_that_other_lacks(training, inference)) {
      return std::nullopt;
    }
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

}  // namespace

std::optional<LoadedModel> in_training_mode(const LoadedModel& model, const Signature& signature,
                                            const std::vector<Variable>& frozen) {
  if (model.objects.graph == nullptr) return std::nullopt;
  FlatSignatures flat;
  Subgraph& body = flat.emplace(kDefaultSignature, flatten_signature(model.session, signature))
                       .first->second.body;
  if (!ModeSwitcher(model, frozen).switch_to_training(body)) return std::nullopt;
  return model_of(flat, model.session);
}

std::vector<Variable> assigned_variables(const Session& session, const Signature& signature) {
  std::vector<Variable> variables;
  for (const auto& state : assigned_in(flatten_signature(session, signature).body))
    variables.push_back(Variable::from_handle(to_tensor(Array::holding(DType::resource, state))));
  return variables;
}

}  // namespace rillet::formats
