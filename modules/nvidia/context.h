// What all parts of the module share: one GPU's context and stream, and ways to call C libraries.
#pragma once

#include <cuda.h>

#include <memory>
#include <mutex>
#include <type_traits>

#include "backends/cuda/driver.h"

namespace rillet::cuda {

/// Throws unless the driver's call succeeded.
void check(CUresult result, const char* call);

inline CUdeviceptr on_device(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

/// Owns a library's handle, which `kDestroy` frees.
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(kDestroy), kDestroy>>;

/// The primary context, which the host program's own CUDA code shares.
class Context {
 public:
  /// While it lives, the context is current on this thread, and no other thread queues work.
  class Use {
   public:
    explicit Use(Context& context);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    std::lock_guard<std::recursive_mutex> lock_;
  };

  explicit Context(CUdevice device);

  CUstream stream() const { return stream_; }

  /// Calls `release` in the context, once the stream is idle. It may run as the process exits,
  /// after the driver has shut down, and then there is nothing left to release.
  void when_idle(const std::function<void()>& release) noexcept;

 private:
  std::recursive_mutex mutex_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
};

}  // namespace rillet::cuda
