// Adding operations one at a time, and changing finished ones.
#include "graph.h"

using namespace rillet;
using namespace rillet::capi;

struct TF_OperationDescription {
  TF_Graph* graph;
  NodeDef node = {};
  /// The inputs, by argument.
  std::vector<std::vector<TF_Output>> arguments = {};
  std::vector<TF_Operation*> control_inputs = {};
  bool has_placeholder = false;
};

namespace {

using Description = TF_OperationDescription;

AttrValue& attr(Description* description, const char* name) {
  return reset_attr(description->node, name);
}

void check_arguments(Description& description, const OpDef& def) {
  require(description.arguments.size() == def.inputs.size(),
          "{} arguments do not fit the signature '{}'", description.arguments.size(),
          def.signature);
  for (size_t i = 0; i < def.inputs.size(); ++i) {
    const ArgDef& arg = def.inputs[i];
    Types types;
    for (const TF_Output input : description.arguments[i]) {
      const TF_DataType type = TF_OperationOutputType(input);
      require(!arg.is_reference || type > kReference, "{} must be a reference variable", arg.name);
      types.push_back(value_type(type));
    }
    require(derive_attrs(description.node, arg, types),
            "the type or number of '{}' contradicts an earlier input or an attribute", arg.name);
  }
  for (const std::string& name : required_attrs(def)) {
    require(find_attr(description.node, name) != nullptr, "the attribute '{}' is missing", name);
  }
  for (const ArgDef& arg : def.outputs) {
    require(arg.type_attr.empty() || find_attr(description.node, arg.type_attr) ||
                def.attrs.find(arg.type_attr),
            "the attribute '{}' is missing", arg.type_attr);
  }
}

void check_call(const Description& description, const proto::FunctionDef::Signature& signature) {
  const NodeDef& node = description.node;
  require(std::ssize(description.arguments) == signature.input_arg_size(),
          "the function takes {} arguments, got {}", signature.input_arg_size(), node.input_size());
}

NodeDef finish(Description& description) {
  const TF_Graph& graph = *description.graph;
  NodeDef& node = description.node;
  try {
    if (description.has_placeholder)
      fail(ErrorCode::unimplemented, "attributes cannot be placeholders");
    for (const std::vector<TF_Output>& argument : description.arguments) {
      for (const TF_Output input : argument) node.add_input(input_name(graph.output_of(input)));
    }
    if (const auto* signature = graph.functions.signature(node.op())) {
      check_call(description, *signature);
    } else {
      check_arguments(description, op_named(node.op()));
    }
    for (const TF_Operation* input : description.control_inputs)
      node.add_input("^" + graph.node_of(input).name);
  } catch (const Error& error) {
    rethrow_at({.name = node.name(), .op = node.op()}, error);
  }
  return std::move(node);
}

/// Applies a change to a copy of the node, and keeps it unless it breaks a rule.
void edit(TF_Graph* graph, TF_Operation* oper, const std::function<void(Node&)>& change) {
  Node changed = graph->node_of(oper);
  change(changed);
  if (changed.def != nullptr && changed.def->flow != Flow::joins)
    changed.outputs = inferred_outputs(changed);
  require(changed.outputs.size() == oper->node->outputs.size(),
          "the number of outputs of '{}' cannot change", changed.name);
  oper->node->inputs = changed.inputs;
  oper->node->attrs = changed.attrs;
  oper->node->outputs = changed.outputs;
  ++graph->revision;
}

}  // namespace

Description* TF_NewOperation(TF_Graph* graph, const char* op, const char* name) {
  auto* description = new Description{graph};
  description->node.set_op(op);
  description->node.set_name(name);
  return description;
}

TF_Operation* TF_FinishOperation(Description* description, TF_Status* status) {
  const std::unique_ptr<Description> owner(description);
  return with_graph(owner->graph, status, [&] { return owner->graph->add(finish(*owner)); });
}

Description* TF_NewOperationLocked(TF_Graph* graph, const char* op, const char* name) {
  return TF_NewOperation(graph, op, name);
}
TF_Operation* TF_FinishOperationLocked(Description* description, TF_Status* status) {
  return TF_FinishOperation(description, status);
}

void TF_AddInput(Description* description, TF_Output input) {
  TF_AddInputList(description, &input, 1);
}

void TF_AddInputList(Description* description, const TF_Output* inputs, int count) {
  const std::span list = items(inputs, count);
  description->arguments.emplace_back(list.begin(), list.end());
}

void TF_AddControlInput(Description* description, TF_Operation* input) {
  description->control_inputs.push_back(input);
}
void TF_SetDevice(Description* description, const char* device) {
  description->node.set_device(device);
}

void TF_ColocateWith(Description* description, TF_Operation* oper) {
  const AttrValue* before = find_attr(description->node, "_class");
  AttrValue value = before == nullptr ? AttrValue() : *before;
  value.mutable_list()->add_s("loc:@" + oper->node->name);
  attr(description, "_class") = value;
}

void TF_SetAttrInt(Description* description, const char* name, int64_t value) {
  attr(description, name).set_i(value);
}
void TF_SetAttrFloat(Description* description, const char* name, float value) {
  attr(description, name).set_f(value);
}
void TF_SetAttrBool(Description* description, const char* name, unsigned char value) {
  attr(description, name).set_b(value != 0);
}
void TF_SetAttrType(Description* description, const char* name, TF_DataType value) {
  attr(description, name).set_type(static_cast<proto::DataType>(value));
}
void TF_SetAttrString(Description* description, const char* name, const void* text, size_t length) {
  attr(description, name).set_s(text, length);
}
void TF_SetAttrShape(Description* description, const char* name, const int64_t* dims,
                     int num_dims) {
  set_shape(*attr(description, name).mutable_shape(), dims, num_dims);
}
void TF_SetAttrFuncName(Description* description, const char* name, const char* function,
                        size_t length) {
  attr(description, name).mutable_func()->set_name(function, length);
}
void TF_SetAttrPlaceholder(Description* description, const char* /*name*/,
                           const char* /*placeholder*/) {
  description->has_placeholder = true;
}

void TF_SetAttrIntList(Description* description, const char* name, const int64_t* values,
                       int count) {
  set_list(attr(description, name), items(values, count));
}
void TF_SetAttrFloatList(Description* description, const char* name, const float* values,
                         int count) {
  set_list(attr(description, name), items(values, count));
}
void TF_SetAttrBoolList(Description* description, const char* name, const unsigned char* values,
                        int count) {
  set_list(attr(description, name), items(values, count));
}
void TF_SetAttrTypeList(Description* description, const char* name, const TF_DataType* values,
                        int count) {
  set_list(attr(description, name), items(values, count));
}
void TF_SetAttrStringList(Description* description, const char* name, const void* const* texts,
                          const size_t* lengths, int count) {
  set_strings(attr(description, name), texts, lengths, count);
}
void TF_SetAttrShapeList(Description* description, const char* name, const int64_t* const* dims,
                         const int* num_dims, int count) {
  set_shapes(attr(description, name), dims, num_dims, count);
}

void TF_SetAttrTensor(Description* description, const char* name, TF_Tensor* value,
                      TF_Status* status) {
  guarded(status, [&] { set_tensor(*attr(description, name).mutable_tensor(), value); });
}

void TF_SetAttrTensorList(Description* description, const char* name, TF_Tensor* const* values,
                          int count, TF_Status* status) {
  guarded(status, [&] {
    AttrValue::List& list = *attr(description, name).mutable_list();
    for (const TF_Tensor* tensor : items(values, count)) set_tensor(*list.add_tensor(), tensor);
  });
}

void TF_SetAttrValueProto(Description* description, const char* name, const void* message,
                          size_t length, TF_Status* status) {
  guarded(status, [&] { attr(description, name) = parsed<AttrValue>(message, length); });
}

void TF_SetAttrTensorShapeProto(Description* description, const char* name, const void* message,
                                size_t length, TF_Status* status) {
  guarded(status, [&] {
    *attr(description, name).mutable_shape() = parsed<proto::TensorShape>(message, length);
  });
}

void TF_SetAttrTensorShapeProtoList(Description* description, const char* name,
                                    const void* const* messages, const size_t* lengths, int count,
                                    TF_Status* status) {
  guarded(status, [&] {
    AttrValue::List& list = *attr(description, name).mutable_list();
    for (int i = 0; i < count; ++i) parse_into(*list.add_shape(), messages[i], lengths[i]);
  });
}

void TF_UpdateEdge(TF_Graph* graph, TF_Output source, TF_Input input, TF_Status* status) {
  with_graph(graph, status, [&] {
    const Output output = graph->output_of(source);
    edit(graph, input.oper, [&](Node& node) {
      if (input.index < 0 || input.index >= std::ssize(node.inputs))
        fail(ErrorCode::out_of_range, "'{}' has no input {}", node.name, input.index);
      const bool closes_loop =
          output.node->is(OpKind::next_iteration) && input.index + 1 == std::ssize(node.inputs);
      if (output.node->id >= node.id && !closes_loop) {
        fail(ErrorCode::unimplemented, "'{}' cannot read '{}', which was added after it", node.name,
             output.name());
      }
      node.inputs[input.index] = output;
    });
    source.oper->users.push_back(input.oper);
  });
}

void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* oper, TF_Operation* input) {
  with_graph(graph, nullptr, [&] {
    if (graph->node_of(input).id >= graph->node_of(oper).id) {
      graph->unsupported_change = fmt::format("'{}' cannot wait for '{}', which was added after it",
                                              oper->node->name, input->node->name);
    }
    oper->node->control_inputs.push_back(input->node);
    input->users.push_back(oper);
    ++graph->revision;
  });
}

void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* oper) {
  with_graph(graph, nullptr, [&] {
    graph->node_of(oper).control_inputs.clear();
    ++graph->revision;
  });
}

void TF_SetAttr(TF_Graph* graph, TF_Operation* oper, const char* name, TF_Buffer* attr_value,
                TF_Status* status) {
  with_graph(graph, status, [&] {
    const auto value = parsed<AttrValue>(attr_value);
    edit(graph, oper,
         [&](Node& node) { node.attrs.set(name, graph->functions.importer().attr(value)); });
    reset_attr(*oper->stated, name) = value;
  });
}

void TF_ClearAttr(TF_Graph* graph, TF_Operation* oper, const char* name, TF_Status* status) {
  with_graph(graph, status, [&] {
    edit(graph, oper, [&](Node& node) {
      for (const auto& [key, value] : std::exchange(node.attrs, {})) {
        if (key != name) node.attrs.set(key, value);
      }
    });
    auto& attrs = *oper->stated->mutable_attr();
    attrs.erase(std::remove_if(attrs.begin(), attrs.end(),
                               [&](const auto& entry) { return entry.key() == name; }),
                attrs.end());
  });
}

void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* oper, const char* device) {
  with_graph(graph, nullptr, [&] { graph->node_of(oper).device = device; });
}
