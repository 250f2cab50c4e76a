#include "formats/gradient_captures.h"

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/proto/saved_model.pb.h"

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

void bind(proto::NodeDef& marker, const Captures& captures, const proto::FunctionDef& gradient) {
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

}  // namespace

void bind_gradient_captures(proto::MetaGraphDef& meta) {
  proto::FunctionLibrary& library = *meta.mutable_graph_def()->mutable_library();
  std::unordered_map<std::string_view, proto::FunctionDef*> functions;
  for (proto::FunctionDef& function : *library.mutable_function()) {
    functions[function.signature().name()] = &function;
  }
  std::unordered_map<std::string_view, Captures> captures_by_function;
  for (const auto& entry : meta.object_graph_def().concrete_functions()) {
    captures_by_function[entry.key()] = captures_of(entry.value(), meta.object_graph_def());
  }

  for (const auto& registered : library.registered_gradients()) {
    const Captures& captures = captures_by_function[registered.gradient_func()];
    if (captures.empty()) continue;
    const proto::FunctionDef* gradient = functions[registered.gradient_func()];
    proto::FunctionDef* forward = functions[captures[0]->concrete_function()];
    if (gradient == nullptr || forward == nullptr) continue;
    for (proto::NodeDef& node : *forward->mutable_node_def()) {
      const proto::AttrValue* type =
          node.op() == "IdentityN" ? find_attr(node, "_gradient_op_type") : nullptr;
      if (type != nullptr && type->s() == registered.registered_op_type()) {
        bind(node, captures, *gradient);
      }
    }
  }
}

}  // namespace rillet::formats
