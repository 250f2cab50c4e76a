#include "runtime/recorded_call.h"

#include <algorithm>

#include "core/memory_budget.h"
#include "core/shapes.h"
#include "graph/flatten.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "runtime/function_impl.h"
#include "runtime/replay.h"
#include "runtime/tapes.h"
#include "runtime/trace.h"

namespace rillet {
namespace {

constexpr size_t kMostBackwardPasses = 64;

bool is_resource(const TensorInfo& info) { return info.type.dtype == DType::resource; }

bool carries_gradient(const TensorInfo& info) {
  return has_gradients(info.type.dtype) && !is_resource(info) && !info.constant.defined();
}

// Keeping such a variable as it was would turn each write to a few rows into a copy of all.
bool writes_part_of_large_variable(const Node& node) {
  constexpr size_t kLargeBytes = size_t{64} << 10U;
  if (node.def->is_repeatable() || node.inputs.size() <= 2 || !node.outputs.empty()) return false;
  const std::optional<Type>& held = node.inputs[0].info().held;
  return held && held->shape.is_fully_known() && held->bytes() >= kLargeBytes;
}

void add_constants(const Graph::Impl& flat, std::vector<Tensor>& constants) {
  for (const Node& node : flat.nodes) {
    for (const FunctionRef& function : functions_of(node))
      add_constants(*function->body().graph, constants);
    if (!node.is(OpKind::constant)) continue;
    const Tensor value = node.attr("value").as_tensor();
    if (has_gradients(value.dtype()) && value.dtype() != DType::resource)
      constants.push_back(value);
  }
}

// Sorts the nodes of a flat graph by what running it a second time would take.
struct Survey {
  explicit Survey(Graph::Impl& flat) {
    const std::vector<int> depths = branch_depths(flat);
    std::vector<bool> holds_shared(flat.nodes.size());  // Such as a table or a queue.
    for (Node& node : flat.nodes) {
      const bool is_in_branch = depths[node.id] > 0;
      const bool is_handle = node.is(OpKind::constant) && is_resource(node.outputs.at(0));
      const bool is_variable = is_handle && variable_in(node.outputs[0].constant) != nullptr;
      if (is_variable) variables.push_back(&node);
      holds_shared[node.id] =
          (is_handle && !is_variable) || std::ranges::any_of(node.inputs, [&](Output input) {
            return is_resource(input.info()) && holds_shared[input.node->id];
          });
      const bool is_on_path = std::ranges::any_of(node.inputs, carries_gradient, &Output::info) &&
                              std::ranges::any_of(node.outputs, carries_gradient);
      const bool repeats = can_repeat(node, holds_shared[node.id]);
      if (!repeats) unrepeatable.push_back(&node);
      if (repeats ? is_in_branch && (is_variable || (is_on_path && !node.def->gradient))
                  : is_in_branch || is_on_path || node.is(OpKind::loop)) {
        is_recordable = false;
      }
      if (writes_part_of_large_variable(node)) is_recordable = false;
    }
  }

  // Variables are forked, and other resources that the run makes are made again.
  static bool can_repeat(const Node& node, bool holds_shared) {
    if (node.def->is_repeatable()) return !node.def->stateful || !holds_shared;
    if (holds_shared || node.def == &missing_op()) return false;
    if (!node.is(OpKind::loop)) {
      return std::ranges::any_of(node.inputs, is_resource, &Output::info) ||
             std::ranges::any_of(node.outputs, is_resource);
    }
    return std::ranges::all_of(functions_of(node), [](const FunctionRef& function) {
      const Survey inner(*function->body().graph);
      return inner.is_recordable && inner.variables.empty() && inner.unrepeatable.empty();
    });
  }

  std::vector<Node*> variables;
  std::vector<Node*> unrepeatable;
  bool is_recordable = true;
};

Subgraph with_outputs_of(Subgraph flat, const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    for (int i = 0; i < std::ssize(node->outputs); ++i) flat.outputs.push_back(node->output(i));
  }
  return flat;
}

// Copies that nothing done to the originals can change.
std::vector<Tensor> snapshot(std::vector<Tensor> tensors) {
  std::map<std::shared_ptr<VariableState>, Tensor> forks;
  for (Tensor& tensor : tensors) {
    const Array value = to_array(tensor);
    if (const std::shared_ptr<VariableState> variable = variable_in(value)) {
      Tensor& fork = forks[variable];
      if (!fork.defined()) fork = to_tensor(Array::holding(DType::resource, variable->fork()));
      tensor = fork;
    } else if (!value.is_owned()) {
      tensor = to_tensor(value.clone());
    }
  }
  return tensors;
}

// The same for a graph, in which the copy of a variable must start afresh in every run.
std::vector<Tensor> snapshot_in_graph(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> copies = snapshot(tensors);
  for (const Tensor& copy : copies) {
    const std::shared_ptr<VariableState> variable = variable_in(to_array(copy));
    if (variable != nullptr && variable->is_initialized())
      operation("AssignVariableOp", {copy, to_tensor(variable->read())});
  }
  return copies;
}

void append(std::vector<Tensor>& tensors, std::span<const Tensor> more) {
  tensors.insert(tensors.end(), more.begin(), more.end());
}

}  // namespace

struct RecordedCall::Step : HostObject {
  static constexpr const char* kDescription = "a recorded call";

  std::shared_ptr<const RecordedCall> call;
  /// The step's inputs as they were, and then the outputs of the unrepeatable nodes.
  std::vector<Tensor> kept;
};

/// Takes what a step has kept, and then the gradients that have arrived.
struct RecordedCall::Backward {
  std::shared_ptr<const RecordedCall> call;
  /// How many of its results each input's gradient has: none, one, or three if it is sparse.
  std::vector<int> parts;
  /// Of the arguments that it was traced for.
  std::vector<Shape> shapes = {};
};

std::shared_ptr<const RecordedCall> RecordedCall::of(const Executable& executable) {
  const Survey survey(*executable.flat().graph);
  if (!survey.is_recordable) return nullptr;
  return std::make_shared<RecordedCall>(executable.flat(), executable, survey.variables,
                                        survey.unrepeatable);
}

RecordedCall::RecordedCall(const Subgraph& flat, const Executable& like,
                           std::vector<Node*> variables, std::vector<Node*> unrepeatable)
    : flat_(flat),
      variables_(std::move(variables)),
      unrepeatable_(std::move(unrepeatable)),
      forward_(with_outputs_of(flat, unrepeatable_), like.store(), like.device()) {
  add_constants(*flat.graph, constants_);
}

bool RecordedCall::accepts(const std::vector<Tensor>& arguments) const {
  const auto is_other_resource = [](const Tensor& argument) {
    return argument.dtype() == DType::resource && variable_in(to_array(argument)) == nullptr;
  };
  return std::ranges::none_of(arguments, is_other_resource) &&
         std::ranges::none_of(constants_, is_watched);
}

std::vector<Tensor> RecordedCall::operator()(std::vector<Tensor> arguments) const {
  const BudgetScope charged(forward_.budget());
  std::vector<Tensor> inputs = arguments;
  for (const Node* node : variables_) inputs.push_back(node->attr("value").as_tensor());
  std::vector<Tensor> kept = snapshot(inputs);
  std::vector<Tensor> outputs = run_on_tensors(forward_, arguments);
  append(kept, std::span(outputs).subspan(flat_.outputs.size()));
  outputs.resize(flat_.outputs.size());
  record(std::move(inputs), std::move(kept), outputs);
  return outputs;
}

void RecordedCall::record(std::vector<Tensor> inputs, std::vector<Tensor> kept,
                          const std::vector<Tensor>& outputs) const {
  static const auto* const def = new OpDef{.name = "a call", .gradient = gradient};
  auto step = std::make_shared<Step>();
  step->call = shared_from_this();
  step->kept = std::move(kept);
  const Attrs attrs = {{"step", to_tensor(Array::holding(DType::variant, std::move(step)))}};
  record_on_tapes(Operation(
      std::make_shared<Operation::Impl>(def->name, def, attrs, std::move(inputs), outputs)));
}

// The backward pass is such a step itself, so gradients go to any order.
void RecordedCall::gradient(Backprop& op) {
  const std::shared_ptr<Step> step = to_array(op.attr("step").as_tensor()).object<Step>();
  const BudgetScope charged(step->call->forward_.budget());
  std::vector<Tensor> kept = building_graph() ? snapshot_in_graph(step->kept) : step->kept;
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (op.raw_upstream(i).connected()) kept.push_back(op.upstream(i));
  }
  const std::shared_ptr<const Backward> backward = step->call->backward_for(op, kept);
  std::vector<Tensor> results;
  if (building_graph()) {
    results = replay(backward->call->flat_, kept);
  } else {
    results = run_on_tensors(backward->call->forward_, snapshot(kept));
    std::vector<Tensor> inputs = op.operation().inputs();
    append(inputs, std::span(kept).subspan(inputs.size()));
    backward->call->record(std::move(inputs), std::move(kept), results);
  }

  auto next = results.begin();
  for (int i = 0; i < op.num_inputs(); next += backward->parts[i++]) {
    if (backward->parts[i] == 0 || !next->defined()) continue;
    op.set(i, backward->parts[i] == 1 ? Gradient(next[0])
                                      : Gradient::sparse(next[0], next[1], next[2]));
  }
}

std::shared_ptr<const RecordedCall::Backward> RecordedCall::backward_for(
    const Backprop& op, const std::vector<Tensor>& arguments) const {
  std::string key;
  for (int i = 0; i < op.num_inputs(); ++i) key += op.needs(i) ? '+' : '-';
  for (int i = 0; i < op.num_outputs(); ++i) key += op.raw_upstream(i).connected() ? '+' : '-';
  std::vector<TensorInfo> infos;
  for (const Tensor& argument : arguments) {
    const TensorInfo& info = infos.emplace_back(info_of(argument));
    key += info.held ? to_string(*info.held) + "&"
                     : fmt::format("{} {} ", info.type.dtype, info.type.shape.rank());
  }
  const std::lock_guard lock(mutex_);
  if (const auto found = backwards_.find(key); found != backwards_.end()) {
    // A size that has differed stays open, so that sequences of any length share one trace.
    bool fits = true;
    for (size_t i = 0; i < infos.size(); ++i) {
      const Shape& traced = found->second->shapes[i];
      infos[i].type.shape = common_shape(infos[i].type.shape, traced);
      fits = fits && infos[i].type.shape == traced;
    }
    if (fits) return found->second;
  }
  if (backwards_.size() >= kMostBackwardPasses) backwards_.clear();
  auto backward = std::make_shared<const Backward>(trace_backward(op, infos));
  return backwards_[key] = std::move(backward);
}

RecordedCall::Backward RecordedCall::trace_backward(
    const Backprop& op, const std::vector<TensorInfo>& arguments) const {
  Trace trace(Trace::Capture::symbolic);
  GradientTape tape;
  std::vector<Tensor> parameters;
  parameters.reserve(arguments.size());
  for (const TensorInfo& argument : arguments) parameters.push_back(trace.parameter(argument));
  Sources sources;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.needs(i)) tape.watch(sources.emplace_back(parameters[i]));
  }
  auto next = parameters.begin();
  const auto take = [&](size_t count) {
    next += static_cast<int64_t>(count);
    return std::vector(next - static_cast<int64_t>(count), next);
  };
  const std::vector<Tensor> inputs = take(flat_.inputs.size());
  GivenOutputs given;
  for (const auto* nodes : {&variables_, &unrepeatable_}) {
    for (const Node* node : *nodes) given[node->id] = take(node->outputs.size());
  }
  const std::vector<Tensor> outputs = replay(flat_, inputs, given);
  std::vector<Tensor> targets;
  for (int i = 0; i < op.num_outputs(); ++i) {
    if (op.raw_upstream(i).connected()) targets.push_back(outputs[i]);
  }
  const std::vector<Gradient> gradients =
      tape.gradients(targets, sources, {.upstream = take(targets.size())});

  Backward backward{.parts = std::vector<int>(op.num_inputs())};
  for (const TensorInfo& argument : arguments) backward.shapes.push_back(argument.type.shape);
  std::vector<Tensor> results;
  auto gradient = gradients.begin();
  for (int i = 0; i < op.num_inputs(); gradient += op.needs(i++) ? 1 : 0) {
    if (!op.needs(i) || !gradient->connected()) continue;
    backward.parts[i] = gradient->is_sparse() ? 3 : 1;
    if (gradient->is_sparse()) results.push_back(gradient->indices());
    results.push_back(gradient->values());
    if (gradient->is_sparse()) results.push_back(gradient->dense_shape());
  }
  backward.call =
      std::make_shared<RecordedCall>(flatten_alone(trace.finish(results).body), forward_,
                                     std::vector<Node*>(), std::vector<Node*>());
  return backward;
}

}  // namespace rillet
