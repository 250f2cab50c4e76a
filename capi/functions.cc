#include "functions.h"

#include "core/names.h"
#include "graph/handles.h"

namespace rillet::capi {
namespace {

/// Equal for equal functions, in whatever order their maps were written.
std::string canonical(proto::FunctionDef function) {
  const auto sort = [](auto* entries) {
    std::sort(entries->pointer_begin(), entries->pointer_end(),
              [](const auto* a, const auto* b) { return a->key() < b->key(); });
  };
  for (NodeDef& node : *function.mutable_node_def()) sort(node.mutable_attr());
  sort(function.mutable_ret());
  sort(function.mutable_control_ret());
  function.DiscardUnknownFields();
  return function.SerializeAsString();
}

/// Undoes `bind_gradient_captures`, whose further inputs TensorFlow would refuse.
void drop_gradient_captures(NodeDef& node) {
  const AttrValue* count = find_attr(node, "_gradient_captures");
  const AttrValue* stated = find_attr(node, "T");
  if (count == nullptr || stated == nullptr) return;
  AttrValue types = *stated;
  for (int64_t i = std::min<int64_t>({count->i(), node.input_size(), types.list().type_size()});
       i > 0; --i) {
    node.mutable_input()->RemoveLast();
    types.mutable_list()->mutable_type()->RemoveLast();
  }
  reset_attr(node, "T") = types;
  reset_attr(node, "_gradient_captures").set_i(0);
}

}  // namespace

void Functions::add(const std::shared_ptr<proto::GraphDef>& graph) {
  const proto::FunctionLibrary& library = graph->library();
  for (const proto::FunctionDef& function : library.function()) {
    const std::string& name = function.signature().name();
    require(signature(name) == nullptr || canonical(definition(name)) == canonical(function),
            "there is already another function named '{}'", name);
  }
  for (const proto::FunctionDef& function : library.function()) {
    definitions_.try_emplace(function.signature().name(), graph, &function);
  }
  gradients_.mutable_registered_gradients()->MergeFrom(library.registered_gradients());
  gradients_.GetReflection()
      ->MutableUnknownFields(&gradients_)
      ->MergeFrom(library.GetReflection()->GetUnknownFields(library));
  importer_.add_functions(graph);
}

void Functions::add(const proto::FunctionLibrary& library) {
  const auto graph = std::make_shared<proto::GraphDef>();
  *graph->mutable_library() = library;
  add(graph);
}

void Functions::add(const proto::FunctionDef& function) {
  proto::FunctionLibrary library;
  *library.add_function() = function;
  add(library);
}

void Functions::remove(const std::string& name) {
  find_named(definitions_, name, "function");
  definitions_.erase(name);
  const proto::FunctionLibrary rest = library();
  *this = {};
  add(rest);
}

const proto::FunctionDef::Signature* Functions::signature(std::string_view name) const {
  const auto found = definitions_.find(name);
  return found == definitions_.end() ? nullptr : &found->second->signature();
}

proto::FunctionDef Functions::definition(std::string_view name) const {
  const proto::FunctionDef& original = *find_named(definitions_, name, "function");
  proto::FunctionDef copy = original;
  for (int node = 0; node < copy.node_def_size(); ++node) {
    for (int i = 0; i < copy.node_def(node).attr_size(); ++i) {
      const proto::Tensor& tensor = original.node_def(node).attr(i).value().tensor();
      if (const Tensor kept = importer_.kept_weight(tensor); kept.defined()) {
        set_tensor(*copy.mutable_node_def(node)->mutable_attr(i)->mutable_value()->mutable_tensor(),
                   to_array(kept), tensor.dtype());
      }
    }
    drop_gradient_captures(*copy.mutable_node_def(node));
  }
  return copy;
}

proto::FunctionLibrary Functions::library() const {
  proto::FunctionLibrary library = gradients_;
  for (const auto& entry : definitions_) *library.add_function() = definition(entry.first);
  return library;
}

}  // namespace rillet::capi
