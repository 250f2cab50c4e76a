// The same through TensorFlow's C API. It passes on TensorFlow's own library too.
#include <tensorflow/c/c_api.h>

namespace {

TF_Graph* graph_of_a_constant(float value, TF_Status* status) {
  TF_Graph* const graph = TF_NewGraph();
  TF_Tensor* const tensor = TF_AllocateTensor(TF_FLOAT, nullptr, 0, sizeof value);
  *static_cast<float*>(TF_TensorData(tensor)) = value;
  TF_OperationDescription* const node = TF_NewOperation(graph, "Const", "c");
  TF_SetAttrType(node, "dtype", TF_FLOAT);
  TF_SetAttrTensor(node, "value", tensor, status);
  TF_FinishOperation(node, status);
  TF_DeleteTensor(tensor);
  return graph;
}

// Through a GraphDef, so that protobuf is used.
TF_Graph* exported_and_imported(TF_Graph* original, TF_Status* status) {
  TF_Graph* const graph = TF_NewGraph();
  TF_Buffer* const bytes = TF_NewBuffer();
  TF_ImportGraphDefOptions* const options = TF_NewImportGraphDefOptions();
  TF_GraphToGraphDef(original, bytes, status);
  TF_GraphImportGraphDef(graph, bytes, options, status);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(bytes);
  TF_DeleteGraph(original);
  return graph;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] bool check() {
  TF_Status* const status = TF_NewStatus();
  TF_Graph* const graph = exported_and_imported(graph_of_a_constant(7, status), status);
  TF_SessionOptions* const options = TF_NewSessionOptions();
  TF_Session* const session = TF_NewSession(graph, options, status);
  const TF_Output output = {TF_GraphOperationByName(graph, "c"), 0};
  TF_Tensor* result = nullptr;
  TF_SessionRun(session, nullptr, nullptr, nullptr, 0, &output, &result, 1, nullptr, 0, nullptr,
                status);
  const bool is_right = result != nullptr && *static_cast<float*>(TF_TensorData(result)) == 7;
  TF_DeleteTensor(result);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return is_right;
}
