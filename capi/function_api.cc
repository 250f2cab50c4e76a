// The C functions on TF_Function, and on the functions of a graph.
#include "c_api.pb.h"
#include "graph.h"

using namespace rillet;
using namespace rillet::capi;

TF_Function* TF_FunctionImportFunctionDef(const void* message, size_t length, TF_Status* status) {
  return guarded(status,
                 [&] { return new TF_Function{parsed<proto::FunctionDef>(message, length)}; });
}

void TF_DeleteFunction(TF_Function* function) { delete function; }

const char* TF_FunctionName(TF_Function* function) {
  return function->definition.signature().name().c_str();
}

void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* function_def, TF_Status* status) {
  guarded(status, [&] { fill_buffer(function_def, function->definition); });
}

void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* message,
                                  size_t length, TF_Status* status) {
  guarded(status, [&] {
    proto::FunctionAttrs view;
    convert_message(function->definition, view);
    NodeDef holder;
    holder.mutable_attr()->Swap(view.mutable_attr());
    reset_attr(holder, name) = parsed<AttrValue>(message, length);
    holder.mutable_attr()->Swap(view.mutable_attr());
    convert_message(view, function->definition);
  });
}

void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* value,
                                  TF_Status* status) {
  guarded(status, [&] {
    proto::FunctionAttrs view;
    convert_message(function->definition, view);
    for (const NodeDef::Attr& attr : view.attr()) {
      if (attr.key() == name) return fill_buffer(value, attr.value());
    }
    fail("the function '{}' has no attribute '{}'", TF_FunctionName(function), name);
  });
}

void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
                          TF_Status* status) {
  with_graph(graph, status, [&] {
    require(function != nullptr, "the function is null");
    proto::FunctionLibrary library;
    if (gradient != nullptr) {
      proto::FunctionGradients view;
      view.add_gradient()->set_function_name(function->definition.signature().name());
      view.mutable_gradient(0)->set_gradient_func(gradient->definition.signature().name());
      convert_message(view, library);
      *library.add_function() = gradient->definition;
    }
    *library.add_function() = function->definition;
    graph->functions.add(library);
  });
}

void TF_GraphRemoveFunction(TF_Graph* graph, const char* name, TF_Status* status) {
  with_graph(graph, status, [&] { graph->functions.remove(name); });
}

int TF_GraphNumFunctions(TF_Graph* graph) {
  return with_graph(graph, nullptr, [&] { return graph->functions.size(); });
}

int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int capacity,
                         TF_Status* status) {
  return with_graph(graph, status, [&] {
    const proto::FunctionLibrary library = graph->functions.library();
    const int count = std::min(capacity, library.function_size());
    for (int i = 0; i < count; ++i) functions[i] = new TF_Function{library.function(i)};
    return count;
  });
}
