#include "graph/rewrite.h"

#include <algorithm>

#include "graph/derived_attrs.h"
#include "graph/flatten.h"
#include "graph/gradient_function.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/signature.h"

namespace rillet {
namespace {

Attrs constant_attrs(const Array& value) {
  return {{"value", to_tensor(value)}, {"dtype", value.dtype()}};
}

/// Whether the input was a variable's handle, and is now its value.
bool became_value(const Node& copy, const Node& original, size_t input) {
  return copy.inputs[input].info().type.dtype != original.inputs[input].info().type.dtype;
}

/// Changes a function of `node`, whose last `count` arguments are the node's last inputs.
void use_values_in_function(Node& node, const Node& original, std::string_view attr, size_t count,
                            const NodeEdit& edit) {
  const FunctionRef function = node.attr(attr).as_function();
  ResourceStore none;
  const Subgraph body = flatten(function->body(), none);
  std::vector<Output> inputs = body.inputs;
  for (size_t back = 1; back <= std::min(count, inputs.size()); ++back) {
    const size_t input = node.inputs.size() - back;
    if (became_value(node, original, input)) inputs[inputs.size() - back] = node.inputs[input];
  }
  node.attrs.set(
      attr, std::make_shared<const FunctionDef>(function->name(), rewritten(body, inputs, edit)));
}

bool any_became_value(const Node& copy, const Node& original) {
  return dtypes_of(copy.inputs) != dtypes_of(original.inputs);
}

void use_values_in_gradient(Node& node, const Node& original) {
  if (const auto custom = gradient_function_of(node.attrs, static_cast<int>(node.inputs.size())))
    use_values_in_function(node, original, custom->attr, custom->captures,
                           read_values_for_variables);
}

void use_values_in_loop(Node& loop, const Node& original, const NodeEdit& edit) {
  for (const char* attr : {"cond", "body"})
    use_values_in_function(loop, original, attr, loop.inputs.size(), edit);
  std::vector<Shape> shapes;
  for (size_t i = 0; i < loop.inputs.size(); ++i) {
    const bool changed = became_value(loop, original, i);
    shapes.push_back((changed ? loop.inputs[i].info() : original.outputs[i]).type.shape);
  }
  loop.attrs.set("output_shapes", shapes);
}

/// Turns an op on a variable into the same op on its value.
void use_value_in_reader(Node& copy, Graph::Impl& graph) {
  if (copy.op == "ResourceGather") {
    const int64_t axis = copy.attr("batch_dims").as_int();
    copy.inputs.push_back(add_constant(graph, copy.name + "/axis", Array::scalar(axis)));
    copy.op = "GatherV2";
    copy.attrs = {{"batch_dims", axis}};
  } else if (copy.is(OpKind::variable_read) || copy.op == "ResourceGatherNd") {
    copy.op = copy.is(OpKind::variable_read) ? "Identity" : "GatherNd";
    copy.attrs = {};
  } else if (copy.op == "VariableShape") {
    copy.op = "Shape";
  } else if (copy.op == "VarIsInitializedOp" || copy.op == "IsVariableInitialized") {
    copy.op = "Const";
    copy.inputs = {};
    copy.attrs = constant_attrs(Array::scalar(true));
  } else {
    fail("{} '{}' changes a variable, which therefore cannot become a constant", copy.op,
         copy.name);
  }
}

void freeze_variables(Node& copy, const Node& original, Graph::Impl& graph) {
  if (copy.is(OpKind::loop)) return use_values_in_loop(copy, original, freeze_variables);
  if (!copy.is(OpKind::constant)) return read_values_for_variables(copy, original, graph);
  const auto variable = variable_in(to_array(copy.attr("value").as_tensor()));
  if (variable == nullptr) return;
  copy.name = variable->name();
  copy.attrs = constant_attrs(variable->read());
  if (variable->is_quantized) copy.attrs.set(kQuantizedAttr, std::vector<std::string>{"dtype"});
}

/// Marks the averages of batch normalisations, which no gradient should move.
std::vector<bool> statistics_of(const Graph::Impl& graph) {
  std::vector<bool> is_statistic(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    is_statistic[node.id] = node.name.find("moving_") != std::string::npos;
    const size_t mean = node.op.starts_with("FusedBatchNorm") ? 3 : 1;
    if (node.op.find("BatchNorm") != std::string::npos && node.inputs.size() == 5) {
      is_statistic[node.inputs[mean].node->id] = true;
      is_statistic[node.inputs[mean + 1].node->id] = true;
    }
  }
  return is_statistic;
}

}  // namespace

Output add_constant(Graph::Impl& graph, const std::string& name, const Array& value) {
  return graph.add({.name = name, .op = "Const", .attrs = constant_attrs(value)}).output();
}

void become(Node& node, const std::string& op, std::vector<Output> inputs, Attrs attrs) {
  node.def = &get_op(op);
  node.op = op;
  node.inputs = std::move(inputs);
  node.attrs = std::move(attrs);
}

std::vector<DType> dtypes_of(const std::vector<Output>& outputs) {
  std::vector<DType> dtypes;
  dtypes.reserve(outputs.size());
  for (const Output& output : outputs) dtypes.push_back(output.info().type.dtype);
  return dtypes;
}

std::shared_ptr<Graph::Impl> duplicate(const Graph::Impl& graph) {
  auto copy = std::make_shared<Graph::Impl>();
  for (const Node& node : graph.nodes) copy->append(node);
  for (Node& node : copy->nodes) {
    for (Output& input : node.inputs) input.node = &copy->nodes[input.node->id];
    for (Node*& input : node.control_inputs) input = &copy->nodes[input->id];
  }
  return copy;
}

Subgraph duplicate(const Subgraph& subgraph) {
  Subgraph copy = subgraph;
  copy.graph = duplicate(*subgraph.graph);
  std::deque<Node>& nodes = copy.graph->nodes;
  for (Output& input : copy.inputs) input.node = &nodes[input.node->id];
  for (Output& output : copy.outputs) output.node = &nodes[output.node->id];
  for (Node*& target : copy.targets) target = &nodes[target->id];
  return copy;
}

Subgraph copy_into(Graph::Impl& graph, const Subgraph& flat, std::vector<Output> arguments,
                   const NodeEdit& edit) {
  Subgraph result{graph.shared_from_this(), std::move(arguments)};
  std::vector<Node*> copies(flat.graph->nodes.size());
  for (size_t i = 0; i < flat.inputs.size(); ++i) {
    copies[flat.inputs[i].node->id] = result.inputs.at(i).node;
  }
  const auto copy_of = [&](Output output) {
    return Graph::Impl::output_of(*copies[output.node->id], output.index);
  };
  for (const Node& original : flat.graph->nodes) {
    if (copies[original.id] != nullptr) continue;
    Node copy = original;
    for (Output& input : copy.inputs) input = copy_of(input);
    for (Node*& input : copy.control_inputs) input = copies[input->id];
    edit(copy, original, graph);
    if (copy.def != &missing_op()) {
      copy.def = &get_op(copy.op);
      derive_attrs(copy);
    }
    const OpDef* const def = copy.def;
    copies[original.id] = &graph.add_leniently(std::move(copy));
    copies[original.id]->def = def;
  }
  for (const Output& output : flat.outputs) result.outputs.push_back(copy_of(output));
  for (const Node* target : flat.targets) result.targets.push_back(copies[target->id]);
  return result;
}

Subgraph rewritten(const Subgraph& flat, const std::vector<Output>& inputs, const NodeEdit& edit) {
  const auto graph = std::make_shared<Graph::Impl>();
  std::vector<Output> arguments;
  arguments.reserve(inputs.size());
  for (const Output& input : inputs) arguments.push_back(append_placeholder(*graph, input));
  Subgraph result = extract(copy_into(*graph, flat, std::move(arguments), edit));
  result.is_flat = true;
  return result;
}

// The value takes the handle's way through the graph, also into branches and loops.
void read_values_for_variables(Node& copy, const Node& original, Graph::Impl& graph) {
  if (copy.is(OpKind::loop)) {
    use_values_in_loop(copy, original, read_values_for_variables);
  } else if (any_became_value(copy, original)) {
    if (copy.def->stateful) return use_value_in_reader(copy, graph);
    use_values_in_gradient(copy, original);
  }
}

Subgraph variables_to_constants(const Subgraph& flat) {
  return rewritten(flat, flat.inputs, freeze_variables);
}

Subgraph constants_to_variables(const Subgraph& flat, MadeVariables& made) {
  const std::vector<bool> is_statistic = statistics_of(*flat.graph);
  return rewritten(flat, flat.inputs, [&](Node& copy, const Node& original, Graph::Impl& graph) {
    if (!copy.is(OpKind::constant)) return;
    const Array& value = to_array(original.attr("value").as_tensor());
    if (!is_floating(value.dtype()) || value.rank() == 0 || value.size() == 0) return;
    std::shared_ptr<VariableState>& variable = made[value.identity()];
    if (variable == nullptr) {
      variable = std::make_shared<VariableState>(copy.name, value.type());
      variable->assign(value);
      variable->trainable = !is_statistic[original.id];
    }
    copy.inputs = {add_constant(graph, copy.name, Array::holding(DType::resource, variable))};
    copy.name += "/read";
    copy.op = "ReadVariableOp";
    copy.attrs = {{"dtype", value.dtype()}};
  });
}

}  // namespace rillet
