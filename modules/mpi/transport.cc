// The transport over MPI. It is a module of its own, so that only a rank of a job loads MPI.
#include "train/transport.h"

#include <mpi.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "rillet/error.h"

namespace rillet::distributed {
namespace {

void add_bfloat16(void* from, void* to, int* count, MPI_Datatype* /*type*/) {
  const auto* terms = static_cast<const BFloat16*>(from);
  auto* sums = static_cast<BFloat16*>(to);
  for (int i = 0; i < *count; ++i) {
    sums[i] = BFloat16(static_cast<float>(sums[i]) + static_cast<float>(terms[i]));
  }
}

MPI_Datatype datatype_of(DType dtype) {
  if (dtype == DType::float32) return MPI_FLOAT;
  if (dtype == DType::float64) return MPI_DOUBLE;
  if (dtype == DType::bfloat16) return MPI_UINT16_T;
  return dtype == DType::int32 ? MPI_INT32_T : MPI_INT64_T;
}

/// MPI's own waits spin, which would take a core from the backward pass.
void wait_politely(MPI_Request& request) {
  constexpr int kPollsBetweenNaps = 64;
  int done = 0;
  for (int64_t polls = 1; done == 0; ++polls) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (polls % kPollsBetweenNaps == 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

/// Finalising waits for the other ranks, so one that has failed ends them. Open MPI's mpirun would
/// see to that, but srun lets them wait for ever.
void leave_job(int exit_status, void* /*unused*/) {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized != 0) return;
  if (exit_status == 0) {
    MPI_Finalize();
  } else if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) {
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, exit_status);
  }
}

/// An MPI that is started under the wrong launcher may end the process.
void check_launcher(const Launch& launch) {
#ifdef OPEN_MPI
  constexpr bool kIsOpenMpi = true;
#else
  constexpr bool kIsOpenMpi = false;
#endif
  if (kIsOpenMpi && !launch.serves_open_mpi) {
    throw Error(ErrorCode::failed_precondition, "librillet_mpi.so was built with Open MPI");
  }
  if (!kIsOpenMpi && launch.launcher == "Open MPI") {
    throw Error(ErrorCode::failed_precondition, "librillet_mpi.so was built with another MPI");
  }
}

class MpiTransport : public Transport {
 public:
  explicit MpiTransport(const Launch& launch) {
    int started = 0;
    int threading = MPI_THREAD_SINGLE;
    MPI_Initialized(&started);
    if (started == 0) {
      check_launcher(launch);
      MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
      on_exit(leave_job, nullptr);
    }
    MPI_Query_thread(&threading);
    if (threading < MPI_THREAD_SERIALIZED) {
      throw Error(ErrorCode::failed_precondition,
                  "MPI must be initialised with MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE");
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm_size(ranks_, &num_ranks_);
    MPI_Op_create(add_bfloat16, /*commute=*/1, &add_bfloat16_);
  }

  int rank() const override { return rank_; }
  int num_ranks() const override { return num_ranks_; }

  void sum(DType dtype, void* data, int count) override {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, data, count, datatype_of(dtype),
                   dtype == DType::bfloat16 ? add_bfloat16_ : MPI_SUM, ranks_, &request);
    wait_politely(request);
  }

  void broadcast(int root, void* data, int bytes) override {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(data, bytes, MPI_BYTE, root, ranks_, &request);
    wait_politely(request);
  }

 private:
  MPI_Comm ranks_ = MPI_COMM_NULL;
  MPI_Op add_bfloat16_ = MPI_OP_NULL;
  int rank_ = 0;
  int num_ranks_ = 1;
};

}  // namespace
}  // namespace rillet::distributed

rillet::distributed::Transport* rillet_open_transport(const rillet::Launch& launch) {
  return new rillet::distributed::MpiTransport(launch);
}
