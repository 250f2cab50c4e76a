#include "context.h"

#include <string>

namespace rillet::cuda {

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = "unknown error";
  if (const char* text = nullptr; cuGetErrorString(result, &text) == CUDA_SUCCESS) reason = text;
  throw Error(
      result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::resource_exhausted : ErrorCode::internal,
      std::string(call) + " failed: " + reason);
}

Context::Use::Use(Context& context) : lock_(context.mutex_) {
  check(cuCtxPushCurrent(context.context_), "cuCtxPushCurrent");
}

Context::Use::~Use() {
  CUcontext popped = nullptr;
  cuCtxPopCurrent(&popped);
}

Context::Context(CUdevice device) {
  check(cuDevicePrimaryCtxRetain(&context_, device), "cuDevicePrimaryCtxRetain");
  const Use use(*this);
  // It does not wait for the host program's default stream, whose use would also spoil a capture.
  check(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
}

void Context::when_idle(const std::function<void()>& release) noexcept {
  try {
    const Use use(*this);
    cuStreamSynchronize(stream_);
    release();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace rillet::cuda
