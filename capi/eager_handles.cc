// Eager contexts, their devices, and tensor handles.
#include <cstring>

#include "backends/cuda/gpu.h"
#include "eager.h"

using namespace rillet;
using namespace rillet::capi;

struct TFE_ContextOptions {
  TF_SessionOptions session;
  TFE_ContextDevicePlacementPolicy policy = TFE_DEVICE_PLACEMENT_SILENT;
};

struct TFE_TensorDebugInfo {
  Shape shape;
};

/// The CPU, and the one GPU that is in use, if any.
struct TF_DeviceList {
  std::optional<size_t> gpu_bytes;
};

namespace {

TF_DeviceList* devices_of(const RuntimeOptions& options, TF_Status* status) {
  return guarded(status, [&] {
    if (options.backend != Backend::cuda) return new TF_DeviceList;
    return new TF_DeviceList{cuda::Gpu::list()[cuda::Gpu::choose(options.gpu)].memory_bytes};
  });
}

template <class T>
T of_device(const TF_DeviceList* list, int index, TF_Status* status, T for_cpu, T for_gpu) {
  return guarded(status, [&] {
    const int count = TF_DeviceListCount(list);
    require(index >= 0 && index < count, "a device's index must be in [0, {}), got {}", count,
            index);
    return index == 0 ? for_cpu : for_gpu;
  });
}

TFE_TensorHandle& checked(TFE_TensorHandle* handle) {
  require(handle != nullptr, "the tensor handle is null");
  return *handle;
}

template <class T>
T of_handle(TFE_TensorHandle* handle, TF_Status* status, T for_cpu, T for_gpu) {
  return guarded(status,
                 [&] { return checked(handle).value().home() == nullptr ? for_cpu : for_gpu; });
}

void change_functions(TFE_Context* context, TF_Status* status,
                      const std::function<void(Functions&)>& change) {
  const std::scoped_lock lock(context->mutex);
  guarded(status, [&] { change(context->functions); });
}

}  // namespace

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return devices_of(session == nullptr ? RuntimeOptions() : session->options, status);
}
TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* /*session*/,
                                               TF_Status* status) {
  return TF_SessionListDevices(nullptr, status);
}
TF_DeviceList* TFE_ContextListDevices(TFE_Context* /*context*/, TF_Status* status) {
  return devices_of(default_options(), status);
}
void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }
int TF_DeviceListCount(const TF_DeviceList* list) { return list->gpu_bytes ? 2 : 1; }
const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return of_device(list, index, status, kCpuName, kGpuName);
}
const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return of_device(list, index, status, "CPU", "GPU");
}
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return of_device(list, index, status, 1, 2);
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  constexpr int64_t kNominalBytes = 256 << 20;  // What TensorFlow says of any CPU.
  return of_device(list, index, status, kNominalBytes,
                   static_cast<int64_t>(list->gpu_bytes.value_or(0)));
}

TFE_ContextOptions* TFE_NewContextOptions() { return new TFE_ContextOptions; }
void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }
void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* message, size_t length,
                                 TF_Status* status) {
  TF_SetConfig(&options->session, message, length, status);
}
void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
                                                TFE_ContextDevicePlacementPolicy policy) {
  options->policy = policy;
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return guarded(status, [&] {
    const TFE_ContextOptions chosen = options == nullptr ? TFE_ContextOptions() : *options;
    const RuntimeOptions runtime = runtime_options(&chosen.session);
    if (runtime != RuntimeOptions()) set_default_options(runtime);
    return new TFE_Context{chosen.policy};
  });
}

void TFE_DeleteContext(TFE_Context* context) { delete context; }
TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* context) {
  return context->policy;
}
void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* context,
                                                    TFE_ContextDevicePlacementPolicy policy) {
  context->policy = policy;
}

void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function, TF_Status* status) {
  change_functions(context, status, [&](Functions& all) { all.add(function->definition); });
}

void TFE_ContextAddFunctionDef(TFE_Context* context, const char* message, size_t length,
                               TF_Status* status) {
  change_functions(context, status,
                   [&](Functions& all) { all.add(parsed<proto::FunctionDef>(message, length)); });
}

void TFE_ContextRemoveFunction(TFE_Context* context, const char* name, TF_Status* status) {
  change_functions(context, status, [&](Functions& all) { all.remove(name); });
}

unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name) {
  const std::shared_lock lock(context->mutex);
  return context->functions.signature(name) != nullptr;
}

TF_Function* TFE_ContextGetFunction(TFE_Context* context, const char* name, TF_Status* status) {
  const std::scoped_lock lock(context->mutex);
  return guarded(status, [&] { return new TF_Function{context->functions.definition(name)}; });
}

void TFE_ContextGetFunctionDef(TFE_Context* context, const char* name, TF_Buffer* function_def,
                               TF_Status* status) {
  const std::unique_ptr<TF_Function> function(TFE_ContextGetFunction(context, name, status));
  if (function != nullptr) TF_FunctionToFunctionDef(function.get(), function_def, status);
}

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return guarded(status, [&] {
    Array value = view_of(tensor);
    return new TFE_TensorHandle(std::move(value), tensor->dtype);
  });
}

TFE_TensorHandle* TFE_NewTensorHandleFromTensor(TFE_Context* /*context*/, TF_Tensor* tensor,
                                                TF_Status* status) {
  return TFE_NewTensorHandle(tensor, status);
}

TFE_TensorHandle* TFE_NewTensorHandleFromScalar(TF_DataType dtype, void* data, size_t length,
                                                TF_Status* status) {
  const std::unique_ptr<TF_Tensor> tensor(TF_AllocateTensor(dtype, nullptr, 0, length));
  if (tensor != nullptr) std::memcpy(tensor->data, data, length);
  return TFE_NewTensorHandle(tensor.get(), status);
}

TF_Tensor* TFE_AllocateHostTensor(TFE_Context* /*context*/, TF_DataType dtype, const int64_t* dims,
                                  int num_dims, TF_Status* status) {
  return guarded(status, [&] {
    return new_tensor(Array(formats::to_dtype(dtype), shape_from(dims, num_dims)), dtype);
  });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) { delete handle; }

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status, [&] { return new_tensor_over(checked(handle).lend(), handle->dtype); });
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status,
                 [&] { return new TFE_TensorHandle(checked(handle).lend(), handle->dtype); });
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context* /*context*/,
                                               const char* device, TF_Status* status) {
  return guarded(status, [&] {
    // Elements move when they are read, so only the name is checked.
    const DeviceChoice choice = DeviceChoice::parse(device == nullptr ? "" : device);
    const bool has_gpu = default_options().backend == Backend::cuda;
    require(choice.number == 0 && (has_gpu || choice.kind != DeviceChoice::Kind::gpu),
            "there is no device '{}'", choice.full_name());
    return new TFE_TensorHandle(checked(handle).lend(), handle->dtype);
  });
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) { return handle->dtype; }

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded_count(status, [&] { return checked(handle).value().rank(); });
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded_count(status, [&] { return checked(handle).value().size(); });
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status) {
  return guarded_count(status, [&] { return checked(handle).value().shape().dim(axis); });
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return of_handle(handle, status, kCpuName, kGpuName);
}
const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return of_handle(handle, status, kCpuName, kGpuName);
}
const char* TFE_TensorHandleDeviceType(TFE_TensorHandle* handle, TF_Status* status) {
  return of_handle(handle, status, "CPU", "GPU");
}
int TFE_TensorHandleDeviceID(TFE_TensorHandle* handle, TF_Status* status) {
  return of_handle(handle, status, 0, 0);
}
void TFE_TensorHandleGetStatus(TFE_TensorHandle* handle, TF_Status* status) {
  of_handle(handle, status, 0, 0);
}

TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status, [&] { return new TFE_TensorDebugInfo{checked(handle).value().shape()}; });
}

void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* info) { delete info; }
int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info) { return info->shape.rank(); }
int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int axis) {
  return guarded_count(nullptr, [&] { return info->shape.dim(axis); });
}
