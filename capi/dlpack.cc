#include "tensorflow/c/eager/dlpack.h"

#include <dlpack/dlpack.h>

#include "core/shapes.h"
#include "eager.h"

using namespace rillet;
using namespace rillet::capi;

namespace {

constexpr uint8_t kDlpackBool = 6;  // Older headers lack its name.

constexpr std::array<std::pair<TF_DataType, uint8_t>, 15> kDlpackCodes = {
    {{TF_BOOL, kDlpackBool},
     {TF_BFLOAT16, kDLBfloat},
     {TF_HALF, kDLFloat},
     {TF_FLOAT, kDLFloat},
     {TF_DOUBLE, kDLFloat},
     {TF_INT8, kDLInt},
     {TF_INT16, kDLInt},
     {TF_INT32, kDLInt},
     {TF_INT64, kDLInt},
     {TF_UINT8, kDLUInt},
     {TF_UINT16, kDLUInt},
     {TF_UINT32, kDLUInt},
     {TF_UINT64, kDLUInt},
     {TF_COMPLEX64, kDLComplex},
     {TF_COMPLEX128, kDLComplex}}};

DLDataType to_dlpack(TF_DataType dtype) {
  for (const auto& [known, code] : kDlpackCodes) {
    if (known == dtype) return {code, static_cast<uint8_t>(8 * TF_DataTypeSize(dtype)), 1};
  }
  fail("DLPack has no type for TensorFlow's type {}", static_cast<int>(dtype));
}

TF_DataType from_dlpack(DLDataType type) {
  for (const auto& [dtype, code] : kDlpackCodes) {
    if (code == type.code && 8 * TF_DataTypeSize(dtype) == type.bits && type.lanes == 1)
      return dtype;
  }
  fail("no dtype has DLPack's code {} with {} bits and {} lanes", type.code, type.bits, type.lanes);
}

void require_row_major(const DLTensor& tensor, const Shape& shape) {
  if (tensor.strides == nullptr || shape.num_elements() == 0) return;
  const Ints strides = row_major_strides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    require(shape[axis] == 1 || tensor.strides[axis] == strides[axis],
            "a DLPack tensor of {} must have the stride {} along axis {}, got {}", shape,
            strides[axis], axis, tensor.strides[axis]);
  }
}

struct Exported {
  Array value;
  Ints shape = value.shape().to_vector();
  Ints strides = row_major_strides(value.shape());
  DLManagedTensor managed = {};
};

}  // namespace

void* tensorflow::TFE_HandleToDLPack(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status, [&]() -> void* {
    require(handle != nullptr, "the tensor handle is null");
    const DLDataType type = to_dlpack(handle->dtype);
    auto* const exported = new Exported{handle->lend()};
    exported->managed = {
        .dl_tensor = {.data = exported->value.mutable_raw(),
                      .device = {kDLCPU, 0},
                      .ndim = exported->value.rank(),
                      .dtype = type,
                      .shape = exported->shape.data(),
                      .strides = exported->strides.data()},
        .manager_ctx = exported,
        .deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); }};
    return &exported->managed;
  });
}

TFE_TensorHandle* tensorflow::TFE_HandleFromDLPack(void* managed, TF_Status* status,
                                                   TFE_Context* /*context*/) {
  return guarded(status, [&] {
    require(managed != nullptr, "the DLPack tensor is null");
    const DLTensor& tensor = static_cast<DLManagedTensor*>(managed)->dl_tensor;
    require(tensor.device.device_type == kDLCPU,
            "a DLPack tensor must be on the CPU, got device type {}",
            static_cast<int>(tensor.device.device_type));
    const TF_DataType dtype = from_dlpack(tensor.dtype);
    const Type type{formats::to_dtype(dtype), shape_from(tensor.shape, tensor.ndim)};
    require_row_major(tensor, type.shape);
    // The tensor stays the caller's until nothing can fail.
    const auto owner = std::make_shared<std::unique_ptr<void, void (*)(void*)>>(
        nullptr, TFE_CallDLManagedTensorDeleter);
    const void* const data = static_cast<const std::byte*>(tensor.data) + tensor.byte_offset;
    auto* const handle = new TFE_TensorHandle(Array::wrap(type, data, owner), dtype);
    owner->reset(managed);
    return handle;
  });
}

void tensorflow::TFE_CallDLManagedTensorDeleter(void* managed) {
  auto* const tensor = static_cast<DLManagedTensor*>(managed);
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}
