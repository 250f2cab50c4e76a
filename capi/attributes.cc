// Reading the attributes of operations.
#include <cstring>

#include "formats/tensorflow/tensor_proto.h"
#include "graph.h"

using namespace rillet;
using namespace rillet::capi;

namespace {

// TensorFlow's getters report a missing attribute in these two ways.
constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
constexpr ErrorCode kNotFound = ErrorCode::not_found;

void read(TF_Operation* oper, const char* name, AttrValue::ValueCase kind, ErrorCode if_missing,
          TF_Status* status, const std::function<void(const AttrValue&)>& use) {
  with_graph(oper->graph, status, [&] {
    const AttrValue value = oper->attr(name, if_missing);
    require(value.value_case() == kind, "the attribute '{}' of '{}' has another type", name,
            oper->node->name);
    use(value);
  });
}

void read_list(TF_Operation* oper, const char* name, TF_Status* status,
               const std::function<void(const AttrValue::List&)>& use) {
  read(oper, name, AttrValue::kList, kInvalid, status,
       [&](const AttrValue& value) { use(value.list()); });
}

TF_Tensor* tensor_from(const proto::Tensor& tensor) {
  return new_tensor(formats::to_array(tensor), value_type(tensor.dtype()));
}

TF_AttrMetadata list_metadata(const AttrValue::List& list, TF_AttrType if_empty) {
  int64_t total = 0;
  for (const std::string& text : list.s()) total += std::ssize(text);
  for (const proto::TensorShape& shape : list.shape()) total += shape.dim_size();
  const std::pair<TF_AttrType, int> sizes[] = {
      {TF_ATTR_STRING, list.s_size()},      {TF_ATTR_INT, list.i_size()},
      {TF_ATTR_FLOAT, list.f_size()},       {TF_ATTR_BOOL, list.b_size()},
      {TF_ATTR_TYPE, list.type_size()},     {TF_ATTR_SHAPE, list.shape_size()},
      {TF_ATTR_TENSOR, list.tensor_size()}, {TF_ATTR_FUNC, list.func_size()}};
  for (const auto& [type, size] : sizes) {
    if (size > 0)
      return {1, size, type, type == TF_ATTR_STRING || type == TF_ATTR_SHAPE ? total : -1};
  }
  return {1, 0, if_empty, -1};
}

TF_AttrMetadata metadata(const AttrValue& value, TF_AttrType if_empty) {
  switch (value.value_case()) {
      // clang-format off
    case AttrValue::kS: return {0, -1, TF_ATTR_STRING, std::ssize(value.s())};
    case AttrValue::kI: return {0, -1, TF_ATTR_INT, -1};
    case AttrValue::kF: return {0, -1, TF_ATTR_FLOAT, -1};
    case AttrValue::kB: return {0, -1, TF_ATTR_BOOL, -1};
    case AttrValue::kType: return {0, -1, TF_ATTR_TYPE, -1};
    case AttrValue::kShape: return {0, -1, TF_ATTR_SHAPE, formats::to_shape(value.shape()).rank()};
    case AttrValue::kTensor: return {0, -1, TF_ATTR_TENSOR, -1};
    case AttrValue::kFunc: return {0, -1, TF_ATTR_FUNC, -1};
    default: return list_metadata(value.list(), if_empty);
      // clang-format on
  }
}

}  // namespace

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* name,
                                            TF_Status* status) {
  return with_graph(oper->graph, status, [&] {
    const OpDef* def = oper->node->def;
    return metadata(oper->attr(name, kInvalid),
                    attr_kind(def == nullptr ? "" : attr_type(*def, name)).first);
  });
}

int TF_OperationGetNumAttrs(TF_Operation* oper) { return oper->stated->attr_size(); }

int TF_OperationGetAttrNameLength(TF_Operation* oper, int index) {
  if (index < 0 || index >= oper->stated->attr_size()) return -1;
  return static_cast<int>(oper->stated->attr(index).key().size());
}

void TF_OperationGetAttrName(TF_Operation* oper, int index, char* name, TF_Status* status) {
  with_graph(oper->graph, status, [&] {
    const int length = TF_OperationGetAttrNameLength(oper, index);
    if (length < 0)
      fail(ErrorCode::out_of_range, "'{}' has no attribute number {}", oper->node->name, index);
    copy_out(oper->stated->attr(index).key(), name, length);
  });
}

void TF_OperationGetAttrInt(TF_Operation* oper, const char* name, int64_t* value,
                            TF_Status* status) {
  read(oper, name, AttrValue::kI, kNotFound, status,
       [&](const AttrValue& attr) { *value = attr.i(); });
}

void TF_OperationGetAttrFloat(TF_Operation* oper, const char* name, float* value,
                              TF_Status* status) {
  read(oper, name, AttrValue::kF, kNotFound, status,
       [&](const AttrValue& attr) { *value = attr.f(); });
}

void TF_OperationGetAttrBool(TF_Operation* oper, const char* name, unsigned char* value,
                             TF_Status* status) {
  read(oper, name, AttrValue::kB, kNotFound, status,
       [&](const AttrValue& attr) { *value = attr.b(); });
}

void TF_OperationGetAttrType(TF_Operation* oper, const char* name, TF_DataType* value,
                             TF_Status* status) {
  read(oper, name, AttrValue::kType, kNotFound, status,
       [&](const AttrValue& attr) { *value = static_cast<TF_DataType>(attr.type()); });
}

void TF_OperationGetAttrString(TF_Operation* oper, const char* name, void* text, size_t capacity,
                               TF_Status* status) {
  read(oper, name, AttrValue::kS, kInvalid, status,
       [&](const AttrValue& attr) { attr.s().copy(static_cast<char*>(text), capacity); });
}

void TF_OperationGetAttrShape(TF_Operation* oper, const char* name, int64_t* dims, int capacity,
                              TF_Status* status) {
  read(oper, name, AttrValue::kShape, kNotFound, status, [&](const AttrValue& attr) {
    copy_out(formats::to_shape(attr.shape()).to_vector(), dims, capacity);
  });
}

void TF_OperationGetAttrTensor(TF_Operation* oper, const char* name, TF_Tensor** value,
                               TF_Status* status) {
  *value = nullptr;
  read(oper, name, AttrValue::kTensor, kNotFound, status,
       [&](const AttrValue& attr) { *value = tensor_from(attr.tensor()); });
}

void TF_OperationGetAttrIntList(TF_Operation* oper, const char* name, int64_t* values, int capacity,
                                TF_Status* status) {
  read_list(oper, name, status, [&](const auto& list) { copy_out(list.i(), values, capacity); });
}

void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* name, float* values, int capacity,
                                  TF_Status* status) {
  read_list(oper, name, status, [&](const auto& list) { copy_out(list.f(), values, capacity); });
}

void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* name, unsigned char* values,
                                 int capacity, TF_Status* status) {
  read_list(oper, name, status, [&](const auto& list) { copy_out(list.b(), values, capacity); });
}

void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* name, TF_DataType* values,
                                 int capacity, TF_Status* status) {
  read_list(oper, name, status, [&](const auto& list) { copy_out(list.type(), values, capacity); });
}

void TF_OperationGetAttrStringList(TF_Operation* oper, const char* name, void** texts,
                                   size_t* lengths, int capacity, void* storage,
                                   size_t storage_size, TF_Status* status) {
  read_list(oper, name, status, [&](const AttrValue::List& list) {
    size_t used = 0;
    for (int i = 0; i < std::min(capacity, list.s_size()); ++i) {
      require(list.s(i).size() <= storage_size - used, "the strings need more than {} bytes",
              storage_size);
      texts[i] = static_cast<char*>(storage) + used;
      lengths[i] = list.s(i).copy(static_cast<char*>(texts[i]), storage_size - used);
      used += lengths[i];
    }
  });
}

void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* name, int64_t** dims,
                                  int* num_dims, int capacity, int64_t* storage, int storage_size,
                                  TF_Status* status) {
  read_list(oper, name, status, [&](const AttrValue::List& list) {
    int used = 0;
    for (int i = 0; i < std::min(capacity, list.shape_size()); ++i) {
      const Shape shape = formats::to_shape(list.shape(i));
      require(shape.rank() <= std::max(storage_size, 0) - used,
              "the shapes need more than {} sizes", storage_size);
      num_dims[i] = shape.rank();
      dims[i] = storage + used;
      used += copy_out(shape.to_vector(), dims[i], shape.rank());
    }
  });
}

void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* name, TF_Tensor** values,
                                   int capacity, TF_Status* status) {
  read_list(oper, name, status, [&](const AttrValue::List& list) {
    for (int i = 0; i < std::min(capacity, list.tensor_size()); ++i)
      values[i] = tensor_from(list.tensor(i));
  });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                   TF_Status* status) {
  with_graph(oper->graph, status, [&] { fill_buffer(value, oper->attr(name, kInvalid)); });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* name, TF_Buffer* value,
                                         TF_Status* status) {
  read(oper, name, AttrValue::kShape, kInvalid, status,
       [&](const AttrValue& attr) { fill_buffer(value, attr.shape()); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* name,
                                             TF_Buffer** values, int capacity, TF_Status* status) {
  read_list(oper, name, status, [&](const AttrValue::List& list) {
    for (int i = 0; i < std::min(capacity, list.shape_size()); ++i)
      values[i] = new_buffer(list.shape(i));
  });
}
