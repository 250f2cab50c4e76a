// One GPU's use of cuBLASLt, cuDNN and NCCL. Each starts its library when it is first needed.
#pragma once

#include <cublasLt.h>
#include <cudnn.h>
#include <nccl.h>

#include "context.h"

namespace rillet::cuda {

class Cublas {
 public:
  explicit Cublas(Context& context) : context_(context) {}
  std::unique_ptr<const Routine> find(const Product& product);

 private:
  std::unique_ptr<const Routine> find_in_parts(const Product& whole);

  Context& context_;
  cublasLtHandle_t handle_ = nullptr;
};

class Cudnn {
 public:
  explicit Cudnn(Context& context) : context_(context) {}
  std::unique_ptr<const Routine> find(const Convolution& convolution);

 private:
  Context& context_;
  cudnnHandle_t handle_ = nullptr;
};

class Nccl {
 public:
  explicit Nccl(Context& context) : context_(context) {}
  /// Loads the library, which one GPU does not need. Does nothing after the first time.
  void join(int rank, int ranks, const std::function<void(void*, size_t)>& share);
  void sum(DType dtype, const void* from, void* to, size_t count);

 private:
  Context& context_;
  ncclComm_t communicator_ = nullptr;
};

/// The factors of `result = alpha * product + beta * result`, in the type that a library expects.
/// With a beta of 0 it does not read the result.
struct Factors {
  explicit Factors(DType dtype)
      : alpha(dtype != DType::float64 ? static_cast<const void*>(&kFloats[1]) : &kDoubles[1]),
        beta(dtype != DType::float64 ? static_cast<const void*>(&kFloats[0]) : &kDoubles[0]) {}

  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const void* alpha;
  const void* beta;
};

}  // namespace rillet::cuda
