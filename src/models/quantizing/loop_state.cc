#include "models/quantizing/loop_state.h"

#include <algorithm>

#include "graph/handles.h"
#include "graph/rewrite.h"
#include "models/quantizing/weight_uses.h"

namespace rillet::quantizing {
namespace {

VariableRef variable_named_by(const Node& node) {
  return node.is(OpKind::constant) ? variable_in(to_array(node.attr("value").as_tensor()))
                                   : nullptr;
}

void add_named_variables(const Subgraph& function, std::vector<VariableRef>& named) {
  for (const Node& node : function.graph->nodes) {
    const VariableRef variable = variable_named_by(node);
    if (variable != nullptr && std::ranges::count(named, variable) == 0) named.push_back(variable);
  }
}

/// The function with a further argument for each of the `named`, which is like its `handles`.
Subgraph taking_variables(const Subgraph& function, const std::vector<VariableRef>& named,
                          const std::vector<Output>& handles) {
  std::vector<Output> inputs = function.inputs;
  inputs.insert(inputs.end(), handles.begin(), handles.end());
  return rewritten(function, inputs, [&](Node& copy, const Node& original, Graph::Impl& graph) {
    const auto found = std::ranges::find(named, variable_named_by(original));
    if (found == named.end()) return;
    // The arguments are the first nodes.
    Node& argument = graph.nodes[function.inputs.size() + (found - named.begin())];
    become(copy, "Identity", {argument.output()}, {});
  });
}

void set_function(Node& loop, const char* attr, Subgraph function) {
  loop.attrs.set(attr, std::make_shared<const FunctionDef>(loop.attr(attr).as_function()->name(),
                                                           std::move(function)));
}

}  // namespace

void set_loop_functions(Node& loop, const Subgraph& condition, const Subgraph& body,
                        Graph::Impl& graph) {
  std::vector<VariableRef> named;
  add_named_variables(condition, named);
  add_named_variables(body, named);
  std::vector<Output> handles;
  for (const VariableRef& variable : named) {
    handles.push_back(
        add_constant(graph, variable->name(), Array::holding(DType::resource, variable)));
  }
  const auto state = std::ssize(loop.inputs);
  require(std::ssize(body.outputs) == state, "the body of '{}' gives {} results, expected {}",
          loop.name, body.outputs.size(), state);
  Subgraph turn = taking_variables(body, named, handles);
  turn.outputs.insert(turn.outputs.end(), turn.inputs.begin() + state, turn.inputs.end());
  set_function(loop, "cond", taking_variables(condition, named, handles));
  set_function(loop, "body", std::move(turn));

  loop.inputs.insert(loop.inputs.end(), handles.begin(), handles.end());
  loop.attrs.set("T", dtypes_of(loop.inputs));
  std::vector<Shape> shapes = loop.attr("output_shapes").as_shapes();
  if (std::ssize(shapes) != state) return;
  shapes.resize(loop.inputs.size(), Shape{});
  loop.attrs.set("output_shapes", shapes);
}

}  // namespace rillet::quantizing
