#include "formats/tensorflow/gradient_captures.h"

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/tensorflow/proto/saved_model.pb.h"

namespace rillet::formats {
namespace {

using Captures = std::vector<const proto::SavedObjectGraph::CapturedTensor*>;

/// Empty unless all that the function captures are tensors of one other function.
Captures captures_of(const proto::SavedObjectGraph::Function& function,
                     const proto::SavedObjectGraph& objects) {
  Captures captures;
  for (const int id : function.bound_inputs()) {
    if (id < 0 || id >= objects.nodes_size() || !objects.nodes(id).has_captured_tensor()) return {};
    captures.push_back(&objects.nodes(id).captured_tensor());
    if (captures.back()->concrete_function() != captures[0]->concrete_function()) return {};
  }
  return captures;
}

/// Null if there is none.
proto::AttrValue* find_attr(proto::NodeDef& node, std::string_view key) {
  for (proto::NodeDef::Attr& attr : *node.mutable_attr()) {
    if (attr.key() == key) return attr.mutable_value();
  }
  return nullptr;
}

void append_captures(proto::NodeDef& marker, const Captures& captures,
                     const proto::FunctionDef& gradient) {
  const auto& arguments = gradient.signature().input_arg();
  const int first = arguments.size() - static_cast<int>(captures.size());
  proto::AttrValue* dtypes = find_attr(marker, "T");
  if (first < 0 || dtypes == nullptr) return;
  for (int i = first; i < arguments.size(); ++i) {
    marker.add_input(captures[i - first]->name());
    dtypes->mutable_list()->add_type(arguments[i].type());
  }
  proto::NodeDef::Attr& count = *marker.add_attr();
  count.set_key("_gradient_captures");
  count.mutable_value()->set_i(std::ssize(captures));
}

/// The function returns only the gradients that were not None in Python.
void note_targets(proto::NodeDef& marker, const proto::SavedObjectGraph::Function& gradient) {
  if (!gradient.output_signature().has_list_value()) return;
  proto::NodeDef::Attr& attr = *marker.add_attr();
  attr.set_key("_gradient_targets");
  proto::AttrValue::List& targets = *attr.mutable_value()->mutable_list();
  const auto& results = gradient.output_signature().list_value().values();
  for (int i = 0; i < results.size(); ++i) {
    if (!results[i].has_none_value()) targets.add_i(i);
  }
}

}  // namespace

void bind_gradient_captures(proto::MetaGraphDef& meta) {
  proto::FunctionLibrary& library = *meta.mutable_graph_def()->mutable_library();
  std::unordered_map<std::string_view, proto::FunctionDef*> functions;
  for (proto::FunctionDef& function : *library.mutable_function()) {
    functions[function.signature().name()] = &function;
  }
  std::unordered_map<std::string_view, const proto::SavedObjectGraph::Function*> saved;
  for (const auto& entry : meta.object_graph_def().concrete_functions()) {
    saved[entry.key()] = &entry.value();
  }
  std::unordered_map<std::string_view, std::string_view> gradient_names;
  for (const auto& registered : library.registered_gradients()) {
    gradient_names[registered.registered_op_type()] = registered.gradient_func();
  }

  for (proto::FunctionDef& forward : *library.mutable_function()) {
    for (proto::NodeDef& node : *forward.mutable_node_def()) {
      const proto::AttrValue* type =
          node.op() == "IdentityN" ? find_attr(node, "_gradient_op_type") : nullptr;
      if (type == nullptr) continue;
      const std::string_view name = gradient_names[type->s()];
      if (saved[name] == nullptr || functions[name] == nullptr) continue;
      note_targets(node, *saved[name]);
      const Captures captures = captures_of(*saved[name], meta.object_graph_def());
      if (!captures.empty() && captures[0]->concrete_function() == forward.signature().name()) {
        append_captures(node, captures, *functions[name]);
      }
    }
  }
}

}  // namespace rillet::formats
