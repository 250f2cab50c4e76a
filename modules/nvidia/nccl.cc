#include "libraries.h"

namespace rillet::cuda {
namespace {

void check(ncclResult_t result, const char* call) {
  if (result == ncclSuccess) return;
  throw Error(ErrorCode::internal, std::string(call) + " failed: " + ncclGetErrorString(result));
}

ncclDataType_t nccl_type(DType dtype) {
  if (dtype == DType::float32) return ncclFloat32;
  if (dtype == DType::float64) return ncclFloat64;
  if (dtype == DType::bfloat16) return ncclBfloat16;
  return dtype == DType::int32 ? ncclInt32 : ncclInt64;
}

}  // namespace

void Nccl::join(int rank, int ranks, const std::function<void(void*, size_t)>& share) {
  if (communicator_ != nullptr) return;
  const Context::Use use(context_);  // NCCL takes the GPU from the current context.
  ncclUniqueId job = {};
  if (rank == 0) check(ncclGetUniqueId(&job), "ncclGetUniqueId");
  share(&job, sizeof job);
  check(ncclCommInitRank(&communicator_, ranks, job, rank), "ncclCommInitRank");
}

void Nccl::sum(DType dtype, const void* from, void* to, size_t count) {
  const Context::Use use(context_);
  check(ncclAllReduce(from, to, count, nccl_type(dtype), ncclSum, communicator_, context_.stream()),
        "ncclAllReduce");
}

}  // namespace rillet::cuda
