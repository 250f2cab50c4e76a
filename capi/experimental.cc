// The odds and ends of c_api_experimental.h.
#include <cstring>

#include "c_api.pb.h"
#include "core/names.h"
#include "formats/tensorflow/protobuf.h"
#include "graph.h"
#include "graph/handles.h"
#include "rillet/checkpoint.h"

using namespace rillet;
using namespace rillet::capi;

struct TF_CheckpointReader {
  Checkpoint checkpoint;
  std::map<std::string, TensorSpec> specs = checkpoint.specs();
  std::vector<std::string> names = keys_of(specs);

  const TensorSpec& spec(const char* name) const {
    if (!specs.contains(name)) fail_unknown("tensor", name, names);
    return specs.at(name);
  }
};

namespace {

char* debug_string(const Message& message, size_t* length) {
  const std::string text = formats::serialize(message, /*as_text=*/true);
  *length = text.size();
  return strdup(text.c_str());
}

}  // namespace

// None of the three settings has an effect here, so the message is empty.
TF_Buffer* TF_CreateConfig(unsigned char, unsigned char, unsigned int) {
  return new_buffer(proto::ConfigProto());
}

TF_Buffer* TF_CreateRunOptions(unsigned char enable_full_trace) {
  constexpr int kFullTrace = 3;
  proto::RunOptions options;
  options.set_trace_level(enable_full_trace != 0 ? kFullTrace : 0);
  return new_buffer(options);
}

const char* TF_GraphDebugString(TF_Graph* graph, size_t* length) {
  return with_graph(graph, nullptr, [&] { return debug_string(graph->definition(), length); });
}

char* TF_FunctionDebugString(TF_Function* function, size_t* length) {
  return guarded(nullptr, [&] { return debug_string(function->definition, length); });
}

TF_CheckpointReader* TF_NewCheckpointReader(const char* prefix, TF_Status* status) {
  return guarded(status, [&] { return new TF_CheckpointReader{Checkpoint(prefix)}; });
}

void TF_DeleteCheckpointReader(TF_CheckpointReader* reader) { delete reader; }
int TF_CheckpointReaderSize(TF_CheckpointReader* reader) {
  return static_cast<int>(reader->names.size());
}
int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name) {
  return reader->specs.contains(name);
}

const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index) {
  return guarded(nullptr, [&] { return reader->names.at(index).c_str(); });
}

TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader, const char* name) {
  return guarded(nullptr, [&] { return static_cast<TF_DataType>(reader->spec(name).dtype); });
}

int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader, const char* name) {
  return guarded_count(nullptr, [&] { return reader->spec(name).shape.rank(); });
}

void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader, const char* name,
                                         int64_t* dims, int num_dims, TF_Status* status) {
  guarded(status, [&] {
    const Shape& shape = reader->spec(name).shape;
    require(shape.rank() == num_dims, "'{}' has the shape {}, not one of rank {}", name, shape,
            num_dims);
    std::copy(shape.begin(), shape.end(), dims);
  });
}

TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader, const char* name,
                                        TF_Status* status) {
  return guarded(status, [&] {
    Array value = to_array(reader->checkpoint.read(name));
    return new_tensor(std::move(value), TF_CheckpointReaderGetVariableDataType(reader, name));
  });
}

TF_ShapeAndTypeList* TF_NewShapeAndTypeList(int count) {
  return new TF_ShapeAndTypeList{count, new TF_ShapeAndType[count]()};
}

void TF_ShapeAndTypeListSetShape(TF_ShapeAndTypeList* list, int index, const int64_t* dims,
                                 int num_dims) {
  TF_ShapeAndType& item = list->items[index];
  delete[] std::exchange(item.dims, num_dims > 0 ? new int64_t[num_dims] : nullptr);
  item.num_dims = num_dims;
  std::copy_n(dims, num_dims, item.dims);
}

void TF_ShapeAndTypeListSetUnknownShape(TF_ShapeAndTypeList* list, int index) {
  TF_ShapeAndTypeListSetShape(list, index, nullptr, -1);
}
void TF_ShapeAndTypeListSetDtype(TF_ShapeAndTypeList* list, int index, TF_DataType dtype) {
  list->items[index].dtype = dtype;
}

void TF_DeleteShapeAndTypeList(TF_ShapeAndTypeList* list) {
  if (list == nullptr) return;
  for (const TF_ShapeAndType& item : items(list->items, list->num_items)) delete[] item.dims;
  delete[] list->items;
  delete list;
}

void TF_DeleteShapeAndTypeListArray(TF_ShapeAndTypeList** lists, int count) {
  for (TF_ShapeAndTypeList* list : items(lists, count)) TF_DeleteShapeAndTypeList(list);
  delete[] lists;
}
