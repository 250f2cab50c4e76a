#include <cstdlib>

#include "libraries.h"
#include "system.h"

namespace rillet::cuda {
namespace {

void* nccl_function(const char* name) {
  const char* chosen = std::getenv("RILLET_NCCL_LIBRARY");
  try {
    return load_function(chosen != nullptr ? chosen : "libnccl.so.2", name);
  } catch (const Error& error) {
    throw Error(error.code(),
                std::string("sums over GPUs need NCCL, which cannot be loaded: ") + error.what());
  }
}

struct NcclLibrary {
#define RILLET_NCCL_FUNCTION(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(nccl_function(#name))
  RILLET_NCCL_FUNCTION(ncclGetErrorString);
  RILLET_NCCL_FUNCTION(ncclGetUniqueId);
  RILLET_NCCL_FUNCTION(ncclCommInitRank);
  RILLET_NCCL_FUNCTION(ncclAllReduce);
#undef RILLET_NCCL_FUNCTION
};

const NcclLibrary& nccl() {
  static const NcclLibrary kLoaded;
  return kLoaded;
}

void check(ncclResult_t result, const char* call) {
  if (result == ncclSuccess) return;
  throw Error(ErrorCode::internal,
              std::string(call) + " failed: " + nccl().ncclGetErrorString(result));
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
  const NcclLibrary& library = nccl();
  const Context::Use use(context_);  // NCCL takes the GPU from the current context.
  ncclUniqueId job = {};
  if (rank == 0) check(library.ncclGetUniqueId(&job), "ncclGetUniqueId");
  share(&job, sizeof job);
  check(library.ncclCommInitRank(&communicator_, ranks, job, rank), "ncclCommInitRank");
}

void Nccl::sum(DType dtype, const void* from, void* to, size_t count) {
  const Context::Use use(context_);
  check(nccl().ncclAllReduce(from, to, count, nccl_type(dtype), ncclSum, communicator_,
                             context_.stream()),
        "ncclAllReduce");
}

}  // namespace rillet::cuda
