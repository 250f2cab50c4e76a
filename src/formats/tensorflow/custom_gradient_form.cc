// TensorFlow marks a custom gradient with an IdentityN, whose registered function maps the
// gradients of its outputs to those of its inputs. The marker and its helpers go into the branch of
// an If that is always taken, so that they are one node, which Rillet can swap for the original.
//
// The registered function cannot capture a tensor of the forward pass from within a branch or a
// loop. So each such tensor c reaches it as a gradient:
//
//     y, carrier = marker(result, c)          gradient: the custom one
//     y, _       = seed(y, carrier * c)       gradient: dy, and ones
//
// With no gradient flowing into either c, that of the carrier is c itself.
#include "formats/tensorflow/custom_gradient_form.h"

#include <algorithm>
#include <numeric>

#include "formats/tensorflow/body_builder.h"
#include "graph/flatten.h"
#include "graph/gradient_function.h"
#include "graph/op_def.h"
#include "graph/rewrite.h"
#include "runtime/replay.h"

namespace rillet::formats {
namespace {

/// What starts the names of the annotations that keep a node's op and attributes.
constexpr std::string_view kOriginal = "_original_";
constexpr std::string_view kOriginalOp = "_original_op";

Node& add_marker(const BodyBuilder& forward, std::vector<Output> inputs, FunctionRef gradient) {
  const Attrs attrs = {{std::string(kRegisteredGradientAttr), std::move(gradient)}};
  return *forward.add("IdentityN", std::move(inputs), attrs).node;
}

/// The branch that is never taken, which must add nothing to any gradient.
FunctionRef unused_branch(const Node& node) {
  BodyBuilder branch;
  for (const Output& input : node.inputs) branch.argument(input.info());
  for (size_t i = 0; i < node.outputs.size(); ++i)
    branch.body.outputs.push_back(branch.add("StopGradient", {branch.body.inputs[i]}));
  return branch.finish("unused");
}

/// That of a tensor, or of the variable behind a handle.
DType value_dtype(Output x) {
  const TensorInfo& info = x.info();
  return info.type.dtype == DType::resource ? info.held.value_or(Type()).dtype : info.type.dtype;
}

/// Whether the gradient function's arguments can all come as gradients.
bool can_be_registered(const Node& node, const GradientFunction& custom) {
  const auto is_carried = [](Output x) {
    return value_dtype(x) != DType::invalid && !holds_objects(value_dtype(x));
  };
  const auto is_handle = [](Output x) { return x.info().type.dtype == DType::resource; };
  const auto has_value = [&](int64_t i) { return value_dtype(node.inputs[i]) != DType::invalid; };
  const std::span inputs(node.inputs);
  return std::ssize(custom.function->body().inputs) == custom.upstreams + custom.captures &&
         std::ranges::none_of(inputs.first(custom.upstreams), is_handle) &&
         std::ranges::all_of(custom.targets, has_value) &&
         std::ranges::all_of(inputs.last(custom.captures), is_carried);
}

/// Builds the function that stands for one node.
class MarkedFunction {
 public:
  MarkedFunction(const Node& node, GradientFunction custom)
      : node_(node), custom_(std::move(custom)), members_(custom_.upstreams) {
    std::iota(members_.begin(), members_.end(), 0);
    std::ranges::copy_if(custom_.targets, std::back_inserter(members_),
                         [&](int64_t input) { return input >= custom_.upstreams; });
  }

  FunctionRef build() const {
    BodyBuilder forward;
    for (const Output& input : node_.inputs) forward.argument(input.info());
    const std::vector<Output> arguments = forward.body.inputs;
    std::vector<Output> marked;
    for (const int64_t input : members_) {
      const Output value = forward.value_of(arguments[input]);
      marked.push_back(result_for(input) >= 0 ? value : forward.add("StopGradient", {value}));
    }
    for (const Output& captured : std::span(arguments).last(custom_.captures)) {
      const Output value = forward.add("StopGradient", {forward.value_of(captured)});
      marked.push_back(forward.cast(value, carrier_dtype(value_dtype(captured))));
    }
    Node* last = &add_marker(forward, marked, marker_gradient(marked));
    if (custom_.captures > 0) last = &seed_carriers(forward, *last);
    for (int i = 0; i < std::ssize(node_.outputs); ++i)
      forward.body.outputs.push_back(i < custom_.upstreams ? last->output(i) : arguments[i]);
    return forward.finish("custom_gradient");
  }

 private:
  static DType carrier_dtype(DType dtype) {
    return is_floating(dtype) || is_complex(dtype) ? dtype : DType::float64;
  }

  /// Which result of the custom function is the gradient of this input, or -1.
  int64_t result_for(int64_t input) const {
    const auto found = std::ranges::find(custom_.targets, input);
    return found == custom_.targets.end() ? -1 : found - custom_.targets.begin();
  }

  Node& seed_carriers(const BodyBuilder& forward, Node& marker) const {
    BodyBuilder gradient;
    std::vector<Output> seeded;
    for (int i = 0; i < std::ssize(marker.inputs); ++i) {
      const bool is_carrier = i >= std::ssize(members_);
      if (i >= custom_.upstreams && !is_carrier) continue;
      const Output upstream = gradient.argument({.type = marker.outputs[i].type});
      gradient.body.outputs.push_back(
          gradient.add(is_carrier ? "OnesLike" : "Identity", {upstream}));
      seeded.push_back(is_carrier ? forward.add("Mul", {marker.output(i), marker.inputs[i]})
                                  : marker.output(i));
    }
    return add_marker(forward, seeded, gradient.finish("seed_gradient"));
  }

  static Output from_carrier(const BodyBuilder& gradient, Output carried, DType dtype) {
    if (is_complex(dtype)) carried = gradient.add("Conj", {carried});
    // Its gradient would not find the way back to the forward pass.
    const Attrs message = {
        {"message", "only Rillet can differentiate this model's custom gradient a second time"}};
    return gradient.cast(gradient.add("PreventGradient", {carried}, message), dtype);
  }

  FunctionRef marker_gradient(const std::vector<Output>& marked) const {
    BodyBuilder gradient;
    for (const Output& input : marked) gradient.argument({.type = input.info().type});
    const std::vector<Output> upstream = gradient.body.inputs;
    std::vector<Output> arguments(upstream.begin(), upstream.begin() + custom_.upstreams);
    for (int i = 0; i < custom_.captures; ++i) {
      const Output captured = node_.inputs[node_.inputs.size() - custom_.captures + i];
      arguments.push_back(
          from_carrier(gradient, upstream[members_.size() + i], value_dtype(captured)));
    }
    const Subgraph called = copy_into(*gradient.body.graph, flatten_alone(custom_.function->body()),
                                      arguments, read_values_for_variables);
    gradient.body.targets = called.targets;
    for (size_t i = 0; i < upstream.size(); ++i) {
      const int64_t result = i < members_.size() ? result_for(members_[i]) : -1;
      gradient.body.outputs.push_back(result >= 0 ? called.outputs[result]
                                                  : gradient.add("ZerosLike", {upstream[i]}));
    }
    return gradient.finish("marker_gradient");
  }

  const Node& node_;
  GradientFunction custom_;
  /// The inputs that go through the marker, ahead of the carriers.
  Ints members_;
};

Attrs annotations_for(const Node& node, const GradientFunction& custom) {
  Attrs annotations = {{std::string(kOriginalOp), node.op}};
  for (const auto& [name, value] : node.attrs) {
    const bool is_needed = !name.starts_with('_') || name.starts_with("_gradient_");
    if (is_needed || name == custom.attr) annotations.set(std::string(kOriginal) + name, value);
  }
  return annotations;
}

}  // namespace

bool is_written(std::string_view attr) {
  return !attr.starts_with('_') || attr.starts_with(kOriginal) || attr == kGradientNameAttr ||
         attr == kRegisteredGradientAttr || attr == "_lower_using_switch_merge" ||
         attr == "_as_shown" || attr == "_grappler_do_not_remove";
}

bool has_custom_gradient(const Graph::Impl& graph) {
  const auto holds_one = [](const FunctionRef& function) {
    return has_custom_gradient(*function->body().graph);
  };
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return gradient_function_of(node.attrs, static_cast<int>(node.inputs.size())).has_value() ||
           std::ranges::any_of(functions_of(node), holds_one);
  });
}

void standardize_custom_gradient(Node& node, Graph::Impl& graph, GradientForm form) {
  const auto custom = gradient_function_of(node.attrs, static_cast<int>(node.inputs.size()));
  if (!custom) return;
  Attrs attrs = annotations_for(node, *custom);
  if (form == GradientForm::named || !can_be_registered(node, *custom)) {
    become(node, "IdentityN", node.inputs, attrs.set(kGradientNameAttr, "RilletCustomGradient"));
    for (size_t i = node.outputs.size(); i < node.inputs.size(); ++i)
      node.outputs.push_back(node.inputs[i].info());
    return;
  }
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (const TensorInfo& output : node.outputs) {
    dtypes.push_back(output.type.dtype);
    shapes.push_back(output.type.shape);
  }
  const FunctionRef marked = MarkedFunction(node, *custom).build();
  attrs.set("then_branch", marked).set("else_branch", unused_branch(node));
  attrs.set("Tout", dtypes).set("output_shapes", shapes).set("_lower_using_switch_merge", true);
  std::vector<Output> inputs = node.inputs;
  inputs.insert(inputs.begin(), add_constant(graph, node.name + "/always", Array::scalar(true)));
  const bool reads_variables = std::ranges::count(dtypes_of(inputs), DType::resource) > 0;
  become(node, reads_variables ? "If" : "StatelessIf", std::move(inputs), std::move(attrs));
}

void restore_custom_gradient(Node& node) {
  const Attr* op = node.attrs.find(kOriginalOp);
  if (op == nullptr || node.inputs.empty()) return;
  if (!node.is(OpKind::identities)) node.inputs.erase(node.inputs.begin());
  node.op = op->as_string() == "IdentityN" ? "IdentityN" : "_CustomGradient";
  Attrs attrs;
  for (const auto& [name, value] : node.attrs) {
    if (name.starts_with(kOriginal) && name != kOriginalOp)
      attrs.set(name.substr(kOriginal.size()), value);
  }
  node.attrs = std::move(attrs);
}

}  // namespace rillet::formats
