#include "formats/tensorflow/standard_form.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/limits.h"
#include "formats/tensorflow/convolution_form.h"
#include "formats/tensorflow/model_files.h"
#include "formats/tensorflow/quantized_types.h"
#include "graph/explicit_order.h"
#include "graph/handles.h"
#include "graph/op_def.h"
#include "graph/rewrite.h"

namespace rillet::formats {
namespace {

bool is_loop(const Node& node) { return node.is(OpKind::loop); }
bool is_conditional(const Node& node) { return node.is(OpKind::conditional); }

void expect_tensorflow_has(const Node& node) {
  if (node.def != nullptr && node.op.starts_with('_') && node.op != "_SwitchN" &&
      !node.op.starts_with("_Fused")) {
    fail(ErrorCode::unimplemented,
         "TensorFlow lacks this op, so the gradient of a loop or of a list cannot be saved");
  }
  if (node.op.ends_with('>')) fail(ErrorCode::unimplemented, "Rillet could not read its value");
}

/// Rillet, like the oldest TensorFlow, takes a scalar for a vector of one size.
void give_fill_a_vector(Node& fill, Graph::Impl& graph) {
  if (fill.inputs.empty() || fill.inputs[0].info().type.shape.rank() != 0) return;
  const Output one = add_constant(graph, fill.name + "/rank", Array::from_ints(DType::int32, {1}));
  fill.inputs[0] = graph.add({fill.name + "/dims", "Reshape", {fill.inputs[0], one}}).output();
}

/// TensorFlow's kernel for the gradient with fixed statistics takes the channels only last.
void put_channels_last(Node& gradient, Graph::Impl& graph) {
  const std::string format = gradient.attr("data_format").as_string();
  if (gradient.attr("is_training").as_bool() || !format.starts_with("NC")) return;
  const auto moved = [&](Output x, int from, int to) {
    Ints axes(format.size());
    std::iota(axes.begin(), axes.end(), 0);
    axes.erase(axes.begin() + from);
    axes.insert(axes.begin() + to, from);
    const Output order =
        add_constant(graph, gradient.name + "/order", Array::from_ints(DType::int32, axes));
    return graph.add({gradient.name + "/transposed", "Transpose", {x, order}}).output();
  };
  const int last = static_cast<int>(format.size()) - 1;
  Node inner = gradient;
  inner.name += "/channels_last";
  inner.attrs.set("data_format", "N" + format.substr(2) + "C");
  for (const int image : {0, 1}) inner.inputs.at(image) = moved(inner.inputs.at(image), 1, last);
  Node& added = graph.add(std::move(inner));
  std::vector<Output> results = {moved(added.output(), last, 1)};
  for (int i = 1; i < std::ssize(added.outputs); ++i) results.push_back(added.output(i));
  become(gradient, "IdentityN", std::move(results), {});
}

/// TensorFlow's gradient of a conditional tells its inputs apart by their tensors.
void separate_equal_inputs(Node& conditional, Graph::Impl& graph) {
  std::set<std::pair<int, int>> seen;
  for (size_t i = 1; i < conditional.inputs.size(); ++i) {
    Output& input = conditional.inputs[i];
    if (seen.emplace(input.node->id, input.index).second) continue;
    input = graph
                .append({.name = conditional.name + "/input",
                         .op = "Identity",
                         .inputs = {input},
                         .def = &get_op("Identity"),
                         .outputs = {input.info()}})
                .output();
  }
}

/// A frozen graph has no folder of assets, so it holds the file's contents.
void embed_asset(Node& node) {
  const ModelFiles* files = node.op == "ReadFile" ? bound_files(node) : nullptr;
  if (files == nullptr || node.inputs.size() != 1) return;
  const Array& path = node.inputs[0].info().constant;
  if (path.type() != Type{DType::string, {}}) return;
  if (const auto contents = files->asset(path.item<std::string>())) {
    node.control_inputs.push_back(node.inputs[0].node);
    become(node, "Const", {},
           {{"dtype", DType::string}, {"value", to_tensor(Array::scalar(*contents))}});
  }
}

// References.

bool takes_handle_for_reference(const Node& node) {
  return !node.inputs.empty() && !node.def->inputs.empty() && node.def->inputs[0].is_reference &&
         node.inputs[0].info().type.dtype == DType::resource;
}

const OpDef& resource_twin(const Node& node) {
  const std::string& op = node.op;
  if (op == "IsVariableInitialized") return get_op("VarIsInitializedOp");
  for (const std::string& name : {"Resource" + op, op + "VariableOp", op + "V2"}) {
    const OpDef* twin = find_op(name);
    if (twin != nullptr && twin->inputs.size() == node.def->inputs.size() &&
        twin->inputs[0].dtype == DType::resource) {
      return *twin;
    }
  }
  fail(ErrorCode::unimplemented, "the op needs a TensorFlow 1 reference, which a new graph lacks");
}

void use_resource_twin(Node& node) {
  const OpDef& twin = resource_twin(node);
  const auto is_typed_by = [](const OpDef& def, const std::string& attr) {
    const auto names_attr = [&](const ArgDef& arg) { return arg.type_attr == attr; };
    return std::ranges::any_of(def.inputs, names_attr) ||
           std::ranges::any_of(def.outputs, names_attr);
  };
  Attrs attrs;
  for (const auto& [name, value] : node.attrs) {
    const bool is_obsolete =
        name == "use_locking" || (is_typed_by(*node.def, name) && !is_typed_by(twin, name));
    if (!is_obsolete) attrs.set(name, value);
  }
  become(node, twin.name, node.inputs, std::move(attrs));
}

/// An update of a reference returns it, but its twin returns nothing.
void return_handle_after(Node& update, Graph::Impl& graph) {
  Node moved = update;
  moved.name += "/update";
  moved.outputs.clear();
  become(update, "Identity", {update.inputs[0]}, {});
  update.control_inputs = {&graph.append(std::move(moved))};
}

// Loops. TensorFlow's gradient takes the first result for the number of turns, and the second input
// for the most that there may be, or -1.

bool is_scalar(Output output, int32_t value) {
  const Array& constant = output.info().constant;
  return constant.type() == Type{DType::int32, {}} && constant.to_int() == value;
}

bool counts_its_turns(const Node& loop, const Subgraph& body) {
  if (loop.inputs.size() < 2 || !is_scalar(loop.inputs[0], 0) || !is_scalar(loop.inputs[1], -1))
    return false;
  const Node& next = *body.outputs[0].node;
  return next.op == "AddV2" && next.inputs[0] == body.inputs[0] && is_scalar(next.inputs[1], 1) &&
         body.outputs[1] == body.inputs[1];
}

Subgraph with_counter_arguments(const FunctionDef& function) {
  Subgraph counted = duplicate(function.body());
  for (const char* name : {"maximum_iterations", "loop_counter"}) {
    const Attrs attrs = {{"dtype", DType::int32}, {"shape", Shape()}};
    counted.inputs.insert(
        counted.inputs.begin(),
        counted.graph->add({.name = name, .op = "Placeholder", .attrs = attrs}).output());
  }
  return counted;
}

void add_counter(Node& loop, Graph::Impl& graph) {
  const FunctionRef condition = loop.attr("cond").as_function();
  const FunctionRef body = loop.attr("body").as_function();
  Subgraph turn = with_counter_arguments(*body);
  const Output one = add_constant(*turn.graph, "one", Array::scalar<int32_t>(1));
  const Output next = turn.graph->add({"next_count", "AddV2", {turn.inputs[0], one}}).output();
  turn.outputs.insert(turn.outputs.begin(), {next, turn.inputs[1]});

  Node counted = loop;
  counted.name += "/counted";
  counted.inputs.insert(
      counted.inputs.begin(),
      {add_constant(graph, loop.name + "/loop_counter", Array::scalar<int32_t>(0)),
       add_constant(graph, loop.name + "/maximum_iterations", Array::scalar<int32_t>(-1))});
  counted.outputs.insert(counted.outputs.begin(), 2, {.type = {DType::int32, {}}});
  counted.attrs.set("T", dtypes_of(counted.inputs))
      .set("body", std::make_shared<const FunctionDef>(body->name(), std::move(turn)))
      .set("cond", std::make_shared<const FunctionDef>(condition->name(),
                                                       with_counter_arguments(*condition)));
  Node& added = graph.append(std::move(counted));
  std::vector<Output> results;
  for (int i = 2; i < std::ssize(added.outputs); ++i) results.push_back(added.output(i));
  become(loop, "IdentityN", std::move(results), {});
  loop.control_inputs.clear();
}

void standardize_loop(Node& loop, Graph::Impl& graph) {
  const Subgraph& body = loop.attr("body").as_function()->body();
  require(!loop.inputs.empty() && body.inputs.size() == loop.inputs.size() &&
              body.outputs.size() == loop.inputs.size(),
          "the body turns {} values into {}, but the loop has {}", body.inputs.size(),
          body.outputs.size(), loop.inputs.size());
  for (size_t i = 0; i < loop.inputs.size(); ++i) {
    const bool is_invariant = body.outputs[i] == body.inputs[i];
    if (is_invariant) loop.outputs[i].type.shape = loop.inputs[i].info().type.shape;
  }
  if (!counts_its_turns(loop, body)) add_counter(loop, graph);
}

/// A function's arguments know nothing of the variables behind them, so its nodes learn it here.
void pass_on_handles(Node& node) {
  for (size_t i = 0; i < node.outputs.size() && !node.inputs.empty(); ++i) {
    if (node.outputs[i].type.dtype != DType::resource) continue;
    const bool is_paired = is_loop(node) || node.is(OpKind::identities);
    if (is_paired || passes_input_on(node))
      node.outputs[i].held = node.inputs.at(is_paired ? i : 0).info().held;
  }
}

class Standardizer {
 public:
  explicit Standardizer(GradientForm gradients) : gradients_(gradients) {}

  void convert(Graph::Impl& graph) {
    const size_t count = graph.nodes.size();
    for (size_t id = 0; id < count; ++id) {
      Node& node = graph.nodes[id];
      const Node described{.name = node.name, .op = node.op, .where = node.where};
      try {
        convert(node, graph);
      } catch (const Error& error) {
        rethrow_at(described, error);
      }
    }
  }

  FunctionRef converted(const FunctionRef& function) { return converted(function, nullptr, false); }

 private:
  void convert(Node& node, Graph::Impl& graph) {
    if (node.def == nullptr) {
      expect_tensorflow_has(node);
      restore_quantized_attrs(node);
      return convert_functions(node);
    }
    if (node.op == "_CheckedGradient") become(node, "Identity", {node.inputs.at(0)}, {});
    standardize_custom_gradient(node, graph, gradients_);
    expect_tensorflow_has(node);
    embed_asset(node);
    const bool had_reference = takes_handle_for_reference(node);
    if (had_reference) use_resource_twin(node);
    pass_on_handles(node);
    restore_quantized_types(node, graph);
    convert_functions(node);
    if (had_reference && node.def->outputs.empty() && !node.outputs.empty())
      return_handle_after(node, graph);
    if (is_loop(node)) standardize_loop(node, graph);
    if (is_conditional(node)) separate_equal_inputs(node, graph);
    standardize_convolution(node, graph);
    if (node.op == "Fill") give_fill_a_vector(node, graph);
    if (node.op.starts_with("FusedBatchNormGrad")) put_channels_last(node, graph);
  }

  void convert_functions(Node& node) {
    for (const auto& [name, attr] : Attrs(node.attrs)) {
      if (!is_written(name)) continue;
      const auto convert_one = [&](const FunctionRef& function) {
        const bool is_called = node.def != nullptr && !name.starts_with('_');
        return converted(function, is_called ? &node : nullptr, name != "cond");
      };
      if (attr.kind() == Attr::Kind::function) {
        node.attrs.set(name, convert_one(attr.as_function()));
      } else if (attr.kind() == Attr::Kind::functions) {
        std::vector<FunctionRef> functions = attr.as_functions();
        std::ranges::transform(functions, functions.begin(), convert_one);
        node.attrs.set(name, functions);
      }
    }
  }

  /// The function's arguments are the last inputs of `caller`, if there is one, and take their
  /// types. So may its results from the caller's outputs.
  FunctionRef converted(const FunctionRef& function, const Node* caller, bool gives_outputs) {
    const Subgraph& original = function->body();
    std::span<const Output> arguments;
    std::span<const TensorInfo> results;
    if (caller != nullptr && original.inputs.size() <= caller->inputs.size())
      arguments = std::span(caller->inputs).last(original.inputs.size());
    if (caller != nullptr && gives_outputs && original.outputs.size() == caller->outputs.size())
      results = caller->outputs;
    FunctionRef& known = functions_[{function, describe(arguments)}];
    if (known != nullptr) return known;

    check_stop();
    Subgraph body = original.is_flat ? with_explicit_order(original) : duplicate(original);
    body.is_flat = false;
    for (size_t i = 0; i < arguments.size(); ++i) take_type(*body.inputs[i].node, arguments[i]);
    convert(*body.graph);
    for (size_t i = 0; i < results.size(); ++i)
      body.outputs[i] = reinterpreted(body.outputs[i], results[i].type.dtype, *body.graph);
    return known = std::make_shared<const FunctionDef>(function->name(), std::move(body));
  }

  static void take_type(Node& parameter, Output argument) {
    const TensorInfo& info = argument.info();
    if (info.type.dtype == DType::invalid) return;
    parameter.outputs[0].type.dtype = info.type.dtype;
    parameter.outputs[0].held = info.held;
  }

  static std::string describe(std::span<const Output> arguments) {
    std::string text;
    for (const Output& argument : arguments) {
      const Type held = argument.info().held.value_or(Type());
      text += fmt::format("{} {}{},", static_cast<int>(argument.info().type.dtype),
                          static_cast<int>(held.dtype), held.shape);
    }
    return text;
  }

  GradientForm gradients_;
  std::map<std::pair<FunctionRef, std::string>, FunctionRef> functions_;
};

}  // namespace

std::shared_ptr<Graph::Impl> to_standard_form(const Graph::Impl& graph, GradientForm gradients) {
  std::shared_ptr<Graph::Impl> copy = duplicate(graph);
  Standardizer(gradients).convert(*copy);
  return copy;
}

FunctionRef to_standard_form(const FunctionRef& function, GradientForm gradients) {
  return Standardizer(gradients).converted(function);
}

}  // namespace rillet::formats
