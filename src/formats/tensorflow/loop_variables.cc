#include "formats/tensorflow/loop_variables.h"

#include <algorithm>
#include <map>

#include "formats/tensorflow/body_builder.h"
#include "formats/tensorflow/custom_gradient_form.h"
#include "graph/flatten.h"
#include "graph/op_def.h"

namespace rillet::formats {
namespace {

const Subgraph& body_of(const Node& loop) { return loop.attr("body").as_function()->body(); }

bool holds_control_flow(const Graph::Impl& body) {
  const auto is_control_flow = [](const Node& node) {
    return node.def->flow != Flow::plain || !functions_of(node).empty();
  };
  return std::ranges::any_of(body.nodes, is_control_flow) || has_custom_gradient(body);
}

/// Whether the loop could do with the value of the variable at this place of its state.
bool only_reads_variable(const Node& loop, size_t place) {
  const std::optional<Type>& held = loop.inputs[place].info().held;
  const Subgraph& body = body_of(loop);
  if (!held || body.outputs.at(place) != body.inputs.at(place)) return false;
  BodyBuilder scratch;
  Node trial = loop;
  trial.inputs[place] = scratch.argument({.type = *held});
  try {
    read_values_for_variables(trial, loop, *scratch.body.graph);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument) throw;
    return false;
  }
  return true;
}

bool may_be_one_variable(const TensorInfo& a, const TensorInfo& b) {
  if (a.constant.defined() && b.constant.defined()) return identical(a.constant, b.constant);
  return !a.held || !b.held || a.held == b.held;
}

std::vector<int> unchanged_variables(const Node& loop) {
  std::vector<int> read;
  std::vector<int> changed;
  for (int place = 0; place < std::ssize(loop.inputs); ++place) {
    if (loop.inputs[place].info().type.dtype == DType::resource)
      (only_reads_variable(loop, place) ? read : changed).push_back(place);
  }
  std::erase_if(read, [&](int place) {
    return std::ranges::any_of(changed, [&](int other) {
      return may_be_one_variable(loop.inputs[place].info(), loop.inputs[other].info());
    });
  });
  return read;
}

}  // namespace

Subgraph read_variables_before_loops(const Subgraph& flat) {
  std::map<std::pair<int, int>, Output> handles;  // For the results that are values now.
  const auto edit = [&](Node& copy, const Node& original, Graph::Impl& graph) {
    for (size_t i = 0; i < copy.inputs.size(); ++i) {
      const auto handle = handles.find({original.inputs[i].node->id, original.inputs[i].index});
      if (handle != handles.end()) copy.inputs[i] = handle->second;
    }
    const bool is_loop = copy.is(OpKind::loop) && copy.outputs.size() == copy.inputs.size();
    if (!is_loop || !holds_control_flow(*body_of(copy).graph)) return;
    for (const int place : unchanged_variables(copy)) {
      const Output handle = handles[{original.id, place}] = copy.inputs[place];
      copy.inputs[place] = graph
                               .add({.name = copy.name + "/read",
                                     .op = "ReadVariableOp",
                                     .inputs = {handle},
                                     .control_inputs = copy.control_inputs,
                                     .attrs = {{"dtype", handle.info().held->dtype}}})
                               .output();
    }
    read_values_for_variables(copy, original, graph);
  };
  return rewritten(flat, flat.inputs, edit);
}

}  // namespace rillet::formats
