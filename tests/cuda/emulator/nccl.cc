// NCCL, through temporary files whose names start with the identifier of the job.
// The module looks these functions up by name.
#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop
#include <unistd.h>

#include <bit>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "emulator.h"

namespace fs = std::filesystem;

struct ncclComm {
  fs::path prefix;
  int rank;
  int ranks;
  int64_t turn = 0;

  fs::path letter(int from, int to) const {
    return prefix.string() + "-" + std::to_string(turn) + "-" + std::to_string(from) + "-" +
           std::to_string(to);
  }

  void send_to_all(const void* data, size_t bytes) const {
    for (int to = 0; to < ranks; ++to) {
      const fs::path draft = letter(rank, to).string() + ".part";
      std::ofstream(draft, std::ios::binary)
          .write(static_cast<const char*>(data), static_cast<std::streamsize>(bytes));
      fs::rename(draft, letter(rank, to));
    }
  }

  void receive(int from, void* data, size_t bytes) const {
    const fs::path file = letter(from, rank);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!fs::exists(file)) {
      emulator::expect(std::chrono::steady_clock::now() < deadline,
                       "all ranks make the same calls");
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    emulator::expect(fs::file_size(file) == bytes, "all ranks pass the same count");
    std::ifstream(file, std::ios::binary)
        .read(static_cast<char*>(data), static_cast<std::streamsize>(bytes));
    fs::remove(file);
  }
};

namespace {

struct Bfloat16 {
  float value() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }
  void operator+=(Bfloat16 other) {
    bits = (std::bit_cast<uint32_t>(value() + other.value()) + 0x8000U) >> 16U;
  }

  uint16_t bits = 0;
};

template <class T>
void all_reduce(const void* from, void* to, size_t count, ncclComm& job) {
  job.send_to_all(emulator::on_host(from, count * sizeof(T)), count * sizeof(T));
  T* const sums = static_cast<T*>(emulator::on_host(to, count * sizeof(T)));
  std::fill_n(sums, count, T{});
  std::vector<T> terms(count);
  for (int rank = 0; rank < job.ranks; ++rank) {
    job.receive(rank, terms.data(), count * sizeof(T));
    for (size_t i = 0; i < count; ++i) sums[i] += terms[i];
  }
  ++job.turn;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "an emulated error"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* job) {
  std::snprintf(job->internal, sizeof job->internal, "rillet-nccl-%d", getpid());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int ranks, ncclUniqueId job, int rank) {
  emulator::expect_context();
  emulator::expect(job.internal[0] != '\0', "every rank has the identifier that one of them made");
  *communicator = new ncclComm{fs::temp_directory_path() / job.internal, rank, ranks};
  return ncclSuccess;
}

// It cannot be left until the next wait, like other work: another rank may need it before that.
ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t job, cudaStream_t stream) {
  emulator::expect(op == ncclSum, "a reduction is one that can be emulated");
  const auto reduce = type == ncclFloat32   ? all_reduce<float>
                      : type == ncclFloat64 ? all_reduce<double>
                      : type == ncclInt32   ? all_reduce<int32_t>
                      : type == ncclInt64   ? all_reduce<int64_t>
                                            : all_reduce<Bfloat16>;
  emulator::enqueue(stream, [=] { reduce(from, to, count, *job); });
  emulator::finish_queued_work();
  return ncclSuccess;
}
