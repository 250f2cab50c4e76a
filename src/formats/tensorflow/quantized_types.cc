#include "formats/tensorflow/quantized_types.h"

#include <algorithm>
#include <set>

#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/op_def.h"
#include "graph/resources.h"
#include "graph/signature.h"

namespace rillet::formats {
namespace {

/// Names of attributes. An item of a list goes by `item_name`.
using AttrNames = std::set<std::string>;

std::string item_name(const std::string& attr, size_t index) {
  return fmt::format("{}:{}", attr, index);
}

DType storage_of(DType dtype) { return to_dtype(static_cast<int>(dtype)); }
bool has_quantized_type(const Type& type) { return is_quantized(static_cast<int>(type.dtype)); }

AttrNames noted_attrs(const Node& node) {
  const Attr* noted = node.attrs.find(kQuantizedAttr);
  if (noted == nullptr) return {};
  return {noted->as_strings().begin(), noted->as_strings().end()};
}

AttrNames quantized_attrs(const Node& node) {
  AttrNames names = noted_attrs(node);
  for (const auto* args : {&node.def->inputs, &node.def->outputs}) {
    for (const ArgDef& arg : *args) {
      if (is_quantized_arg(arg)) names.insert(arg.type_attr);
    }
  }
  if (node.inputs.empty()) return names;
  const TensorInfo& first = node.inputs[0].info();
  if (passes_input_on(node) && has_quantized_type(first.type)) names.insert("T");
  if (first.held && has_quantized_type(*first.held)) names.insert({"T", "dtype"});
  return names;
}

void quantize_attrs(const AttrNames& names, Node& node) {
  if (names.empty()) return;
  for (const auto& [name, attr] : Attrs(node.attrs)) {
    if (attr.kind() == Attr::Kind::dtype && names.contains(name)) {
      node.attrs.set(name, as_quantized(attr.as_dtype()));
    } else if (attr.kind() == Attr::Kind::dtypes) {
      std::vector<DType> dtypes = attr.as_dtypes();
      for (size_t i = 0; i < dtypes.size(); ++i) {
        if (names.contains(item_name(name, i))) dtypes[i] = as_quantized(dtypes[i]);
      }
      node.attrs.set(name, dtypes);
    }
  }
}

void retype_inputs(const AttrNames& names, Node& node, Graph::Impl& graph) {
  const auto args = input_args(*node.def, node.attrs, static_cast<int>(node.inputs.size()));
  for (size_t i = 0; i < args.size(); ++i) {
    Output& input = node.inputs[i];
    // A list takes any types, and the back edge of a loop has not had its turn.
    if (args[i]->is_type_list || input.node->id > node.id) continue;
    const DType storage = storage_of(input.info().type.dtype);
    input = reinterpreted(
        input, names.contains(args[i]->type_attr) ? as_quantized(storage) : storage, graph);
  }
}

void retype_outputs(const AttrNames& names, Node& node) {
  const std::vector<ArgDef>& inputs = node.def->inputs;
  size_t position = 0;
  for (const ArgDef& arg : node.def->outputs) {
    const bool mirrors_inputs =
        arg.is_type_list && inputs.size() == 1 && inputs[0].type_attr == arg.type_attr;
    const size_t length = mirrors_inputs ? node.inputs.size() : arg_length(arg, node);
    for (size_t i = 0; i < length; ++i) {
      DType& dtype = node.outputs.at(position++).type.dtype;
      const bool is_quantized_output =
          mirrors_inputs
              ? has_quantized_type(node.inputs[i].info().type)
              : names.contains(arg.is_type_list ? item_name(arg.type_attr, i) : arg.type_attr);
      if (is_quantized_output) dtype = as_quantized(dtype);
    }
  }
}

void retype_variable(const AttrNames& names, TensorInfo& handle) {
  const auto variable = variable_in(handle.constant);
  if (variable != nullptr ? variable->is_quantized : names.contains("dtype"))
    handle.held->dtype = as_quantized(handle.held->dtype);
}

}  // namespace

void note_quantized_attrs(const proto::NodeDef& definition, Node& node) {
  std::vector<std::string> names;
  for (const proto::NodeDef::Attr& attr : definition.attr()) {
    if (is_quantized(attr.value().type())) names.push_back(attr.key());
    const auto& listed = attr.value().list().type();
    for (int i = 0; i < listed.size(); ++i) {
      if (is_quantized(listed[i])) names.push_back(item_name(attr.key(), i));
    }
  }
  if (!names.empty()) node.attrs.set(kQuantizedAttr, std::move(names));
}

void restore_quantized_attrs(Node& node) { quantize_attrs(noted_attrs(node), node); }

void restore_quantized_types(Node& node, Graph::Impl& graph) {
  const AttrNames names = quantized_attrs(node);
  if (node.inputs.empty() && node.outputs.size() == 1 && node.outputs[0].held)
    retype_variable(names, node.outputs[0]);
  quantize_attrs(names, node);
  const bool has_quantized_input = std::ranges::any_of(
      node.inputs, [](const Output& input) { return has_quantized_type(input.info().type); });
  if (node.has_open_outputs || (names.empty() && !has_quantized_input)) return;
  retype_inputs(names, node, graph);
  retype_outputs(names, node);
}

Output reinterpreted(Output value, DType dtype, Graph::Impl& graph) {
  const Type& type = value.info().type;
  if (type.dtype == dtype || storage_of(type.dtype) != storage_of(dtype)) return value;
  return graph
      .append({.name = value.node->name + "/reinterpreted",
               .op = "Bitcast",
               .inputs = {value},
               .attrs = {{"type", dtype}},
               .def = &get_op("Bitcast"),
               .outputs = {{.type = {dtype, type.shape}}}})
      .output();
}

bool passes_input_on(const Node& node) {
  return node.is(OpKind::identity) || node.def->flow != Flow::plain;
}

}  // namespace rillet::formats
