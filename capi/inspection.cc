// The edges, types and shapes of operations.
#include "core/shapes.h"
#include "graph.h"
#include "runtime/devices.h"
#include "runtime/executable.h"

using namespace rillet;
using namespace rillet::capi;

namespace {

/// Each of the operation's users once, in the graph's order.
std::vector<TF_Operation*> users_of(const TF_Operation* oper) {
  std::vector<TF_Operation*> users = oper->users;
  std::sort(users.begin(), users.end(), [](auto* a, auto* b) { return a->node->id < b->node->id; });
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

/// The value of shape arithmetic that the shape rules have worked out, or else nothing.
Array known_value(const TensorInfo& info) {
  if (!info.ints || !info.type.shape.is_fully_known()) return {};
  Ints values;
  for (const std::optional<int64_t>& value : *info.ints) {
    if (!value) return {};
    values.push_back(*value);
  }
  return Array::from_ints(info.type.dtype, values, info.type.shape);
}

/// Undefined unless the output follows from constants and known shapes.
Array evaluate_constant(Graph::Impl& graph, Output output) {
  Subgraph part{graph.shared_from_this(), {}, {output}};
  std::vector<Array> known;
  std::vector<bool> needed = needed_nodes(part);
  for (Node& node : graph.nodes) {
    for (int i = 0; needed[node.id] && i < std::ssize(node.outputs); ++i) {
      if (Array value = known_value(node.outputs[i]); value.defined()) {
        part.inputs.push_back(node.output(i));
        known.push_back(std::move(value));
      }
    }
  }
  needed = needed_nodes(part);
  for (const Node& node : graph.nodes) {
    if (!needed[node.id]) continue;
    if (node.def == nullptr || node.def->stateful || node.def->resource ||
        node.def->flow != Flow::plain || node.is(OpKind::placeholder, OpKind::optional_input)) {
      return {};
    }
  }
  return Executable(part, std::make_shared<ResourceStore>(), device_for({.threads = 1}))
      .run(known)
      .at(0);
}

int list_length(const TF_Operation* oper, const char* argument, bool is_input) {
  if (oper->graph->functions.signature(oper->stated->op()) != nullptr) return 1;
  const OpDef& def = op_named(oper->node->op);
  return length_of(is_input ? def.inputs : def.outputs, argument, *oper->node);
}

}  // namespace

const char* TF_OperationName(TF_Operation* oper) { return oper->node->name.c_str(); }
const char* TF_OperationOpType(TF_Operation* oper) { return oper->stated->op().c_str(); }
const char* TF_OperationDevice(TF_Operation* oper) { return oper->node->device.c_str(); }
int TF_OperationNumInputs(TF_Operation* oper) {
  return static_cast<int>(oper->node->inputs.size());
}
int TF_OperationNumOutputs(TF_Operation* oper) {
  return static_cast<int>(oper->node->outputs.size());
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  if (output.oper == nullptr) return {};
  return with_graph(output.oper->graph, nullptr, [&] {
    const TensorInfo& info = output.oper->graph->output_of(output).info();
    return static_cast<TF_DataType>(stated_type(*output.oper->stated, info.type.dtype) +
                                    (info.is_reference ? kReference : 0));
  });
}

TF_Output TF_OperationInput(TF_Input input) {
  const std::scoped_lock lock(input.oper->graph->mutex);
  if (input.index < 0 || input.index >= TF_OperationNumInputs(input.oper)) return {nullptr, -1};
  return input.oper->graph->handle_of(input.oper->node->inputs[input.index]);
}

void TF_OperationAllInputs(TF_Operation* oper, TF_Output* sources, int capacity) {
  for (int i = 0; i < std::min(capacity, TF_OperationNumInputs(oper)); ++i)
    sources[i] = TF_OperationInput({oper, i});
}

TF_DataType TF_OperationInputType(TF_Input input) {
  return with_graph(input.oper->graph, nullptr, [&] {
    const Node& node = *input.oper->node;
    const TF_DataType type = TF_OperationOutputType(TF_OperationInput(input));
    const bool takes_reference =
        node.def != nullptr && input_args(*node.def, node.attrs, TF_OperationNumInputs(input.oper))
                                   .at(input.index)
                                   ->is_reference;
    return takes_reference ? type : value_type(type);
  });
}

int TF_OperationInputListLength(TF_Operation* oper, const char* argument, TF_Status* status) {
  const std::scoped_lock lock(oper->graph->mutex);
  return guarded_count(status, [&] { return list_length(oper, argument, true); });
}

int TF_OperationOutputListLength(TF_Operation* oper, const char* argument, TF_Status* status) {
  const std::scoped_lock lock(oper->graph->mutex);
  return guarded_count(status, [&] { return list_length(oper, argument, false); });
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int capacity) {
  const std::scoped_lock lock(output.oper->graph->mutex);
  std::vector<TF_Input> all;
  for (TF_Operation* user : users_of(output.oper)) {
    for (int i = 0; i < TF_OperationNumInputs(user); ++i) {
      if (user->node->inputs[i] == output.oper->node->output(output.index))
        all.push_back({user, i});
    }
  }
  return copy_out(all, consumers, capacity);
}

int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** opers, int capacity) {
  const std::scoped_lock lock(oper->graph->mutex);
  std::vector<TF_Operation*> all;
  for (const Node* input : oper->node->control_inputs)
    all.push_back(oper->graph->operation_of(input));
  return copy_out(all, opers, capacity);
}

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** opers, int capacity) {
  const std::scoped_lock lock(oper->graph->mutex);
  std::vector<TF_Operation*> all = users_of(oper);
  std::erase_if(all, [&](const TF_Operation* user) {
    const std::vector<Node*>& inputs = user->node->control_inputs;
    return std::find(inputs.begin(), inputs.end(), oper->node) == inputs.end();
  });
  return copy_out(all, opers, capacity);
}

int TF_OperationOutputNumConsumers(TF_Output output) {
  return TF_OperationOutputConsumers(output, nullptr, 0);
}
int TF_OperationNumControlInputs(TF_Operation* oper) {
  return TF_OperationGetControlInputs(oper, nullptr, 0);
}
int TF_OperationNumControlOutputs(TF_Operation* oper) {
  return TF_OperationGetControlOutputs(oper, nullptr, 0);
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  const std::scoped_lock lock(graph->mutex);
  return guarded_count(status, [&] { return graph->output_of(output).info().type.shape.rank(); });
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
                            TF_Status* status) {
  with_graph(graph, status, [&] {
    const Shape& shape = graph->output_of(output).info().type.shape;
    require(shape.rank() == num_dims, "'{}' has the shape {}, not one of rank {}",
            TF_OperationName(output.oper), shape, num_dims);
    std::copy(shape.begin(), shape.end(), dims);
  });
}

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int num_dims,
                            TF_Status* status) {
  with_graph(graph, status, [&] {
    Shape& shape = graph->output_of(output).node->outputs[output.index].type.shape;
    shape = merge_shapes(shape, shape_from(dims, num_dims), "the known and the given shape");
  });
}

unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                     TF_Status* status) {
  return with_graph(graph, status, [&] {
    Array value = evaluate_constant(graph->graph.impl(), graph->output_of(output));
    *result =
        value.defined() ? new_tensor(std::move(value), TF_OperationOutputType(output)) : nullptr;
    return *result != nullptr;
  });
}
