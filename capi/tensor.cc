#include "tensor.h"

#include <cstring>

#include "core/memory.h"
#include "formats/tensorflow/proto/graph.pb.h"
#include "formats/tensorflow/tensor_proto.h"

namespace rillet::capi {
namespace {

struct OwnedStrings {
  explicit OwnedStrings(std::span<const std::string> texts) : elements(texts.size() + 1) {
    for (size_t i = 0; i < texts.size(); ++i) {
      TF_TString_Copy(&elements[i], texts[i].data(), texts[i].size());
    }
  }
  OwnedStrings(const OwnedStrings&) = delete;
  ~OwnedStrings() { std::for_each(elements.begin(), elements.end(), release); }
  static void release(TF_TString& element) { TF_TString_Dealloc(&element); }

  std::vector<TF_TString> elements;  // One more, so that an empty tensor has an address too.
};

size_t bytes_needed(TF_DataType dtype, const Shape& shape) {
  require(shape.is_fully_known(), "a tensor cannot have the shape {}", shape);
  const size_t size = dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(dtype);
  return checked_multiply(shape.num_elements(), static_cast<int64_t>(size));
}

bool is_aligned(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % kBufferAlignment == 0;
}

TF_Tensor allocated(TF_DataType dtype, const Shape& shape, size_t length) {
  const std::shared_ptr<void> memory = allocate_buffer(std::max(length, kBufferAlignment + 1));
  if (dtype == TF_STRING) std::memset(memory.get(), 0, length);
  return {dtype, shape, memory.get(), length, memory};
}

TF_Tensor* new_if_filled(TF_Tensor tensor) {
  const bool is_filled = tensor.length >= bytes_needed(tensor.dtype, tensor.shape);
  return is_filled ? new TF_Tensor(std::move(tensor)) : nullptr;
}

Array exclusive(Array value) { return value.is_exclusive() ? std::move(value) : value.clone(); }

}  // namespace

Shape shape_from(const int64_t* dims, int num_dims) {
  Shape shape = Shape::unknown(num_dims);
  for (int axis = 0; axis < num_dims; ++axis) shape[axis] = std::max(dims[axis], kUnknownDim);
  return shape;
}

Array view_of(const TF_Tensor* tensor) {
  require(tensor != nullptr, "a tensor is null");
  Type type{formats::to_dtype(tensor->dtype), tensor->shape};
  if (!tensor->has_handles) formats::expect_readable(type.dtype);
  if (type.dtype != DType::string) return Array::wrap(std::move(type), tensor->data, tensor->owner);
  Array texts(type);
  const auto* element = static_cast<const TF_TString*>(tensor->data);
  for (std::string& text : texts.mutable_data<std::string>()) {
    text.assign(TF_TString_GetDataPointer(element), TF_TString_GetSize(element));
    ++element;
  }
  return texts;
}

Array lendable(Array value) {
  if (!value.is_owned() || value.dtype() == DType::string) return value;
  const auto owner = std::make_shared<const Array>(exclusive(std::move(value)));
  return Array::wrap(owner->type(), owner->raw(), owner);
}

TF_Tensor* new_tensor(Array value, TF_DataType dtype) {
  const bool is_copied_later = value.dtype() == DType::string;
  return new_tensor_over(is_copied_later ? std::move(value) : exclusive(std::move(value)), dtype);
}

TF_Tensor* new_tensor_over(Array lent, TF_DataType dtype) {
  if (lent.dtype() == DType::string) {
    const auto strings = std::make_shared<OwnedStrings>(lent.data<std::string>());
    return new TF_Tensor{TF_STRING, lent.shape(), strings->elements.data(),
                         lent.size() * sizeof(TF_TString), strings};
  }
  auto owner = std::make_shared<Array>(std::move(lent));
  Array& array = *owner;
  return new TF_Tensor{dtype,
                       array.shape(),
                       array.mutable_raw(),
                       array.bytes(),
                       std::move(owner),
                       !array.is_owned(),
                       holds_objects(array.dtype())};
}

}  // namespace rillet::capi

using namespace rillet;
using namespace rillet::capi;

size_t TF_DataTypeSize(TF_DataType dtype) {
  if (dtype >= TF_FLOAT8_E5M2 && dtype <= TF_UINT4) return 1;
  const DType own = formats::to_dtype(dtype);
  return holds_objects(own) ? 0 : size_of(own);
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t length) {
  return guarded(
      nullptr, [&] { return new_if_filled(allocated(dtype, shape_from(dims, num_dims), length)); });
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
                        size_t length, void (*deallocator)(void*, size_t, void*), void* argument) {
  return guarded(nullptr, [&] {
    const std::shared_ptr<void> owner(data, [=](void* memory) {
      if (deallocator != nullptr) deallocator(memory, length, argument);
    });
    const Shape shape = shape_from(dims, num_dims);
    if (is_aligned(data) || TF_DataTypeSize(dtype) == 0) {
      return new_if_filled({dtype, shape, data, length, owner, /*is_foreign=*/true});
    }
    // Rillet needs no alignment, but programs have come to rely on TensorFlow's copy.
    TF_Tensor copy = allocated(dtype, shape, length);
    std::memcpy(copy.data, data, length);
    return new_if_filled(std::move(copy));
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }
TF_DataType TF_TensorType(const TF_Tensor* tensor) { return tensor->dtype; }
int TF_NumDims(const TF_Tensor* tensor) { return tensor->shape.rank(); }
int64_t TF_TensorElementCount(const TF_Tensor* tensor) { return tensor->shape.num_elements(); }
size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor->length; }
void* TF_TensorData(const TF_Tensor* tensor) { return tensor->data; }
size_t TF_TensorDefaultAlignment() { return kBufferAlignment; }
bool TF_TensorIsAligned(const TF_Tensor* tensor) { return is_aligned(tensor->data); }

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return axis >= 0 && axis < tensor->shape.rank() ? tensor->shape[axis] : -1;
}

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return !tensor->is_foreign && tensor->owner.use_count() == 1 ? tensor : nullptr;
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims) {
  TF_TensorBitcastFrom(tensor, tensor->dtype, tensor, dims, num_dims, nullptr);
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
                          const int64_t* dims, int num_dims, TF_Status* status) {
  guarded(status, [&] {
    const Shape shape = shape_from(dims, num_dims);
    const bool are_numbers = TF_DataTypeSize(dtype) > 0 && TF_DataTypeSize(from->dtype) > 0;
    require(are_numbers
                ? bytes_needed(dtype, shape) == bytes_needed(from->dtype, from->shape)
                : dtype == from->dtype && shape.num_elements() == from->shape.num_elements(),
            "cannot view {} as {}", Type{formats::to_dtype(from->dtype), from->shape},
            Type{formats::to_dtype(dtype), shape});
    if (to != from) *to = *from;
    to->dtype = dtype;
    to->shape = shape;
  });
}

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  guarded(status, [&] {
    const auto message = parsed<proto::Tensor>(from);
    const std::unique_ptr<TF_Tensor> tensor(
        new_tensor(formats::to_array(message), value_type(message.dtype())));
    *to = *tensor;
  });
}

void TF_StringInit(TF_TString* string) { TF_TString_Init(string); }
void TF_StringDealloc(TF_TString* string) { TF_TString_Dealloc(string); }
TF_TString_Type TF_StringGetType(const TF_TString* string) { return TF_TString_GetType(string); }
size_t TF_StringGetSize(const TF_TString* string) { return TF_TString_GetSize(string); }
size_t TF_StringGetCapacity(const TF_TString* string) { return TF_TString_GetCapacity(string); }
const char* TF_StringGetDataPointer(const TF_TString* string) {
  return TF_TString_GetDataPointer(string);
}
void TF_StringCopy(TF_TString* string, const char* text, size_t size) {
  TF_TString_Copy(string, text, size);
}
void TF_StringAssignView(TF_TString* string, const char* text, size_t size) {
  TF_TString_AssignView(string, text, size);
}
