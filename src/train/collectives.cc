#include "train/collectives.h"

#include <algorithm>
#include <future>
#include <utility>

#include "backends/cuda/gpu.h"
#include "core/mutex.h"
#include "core/system.h"
#include "graph/handles.h"
#include "rillet/array.h"
#include "rillet/custom_op.h"
#include "rillet/distributed.h"
#include "train/transport.h"

namespace rillet::distributed {
namespace {

constexpr const char* kStartSum = "_StartAllReduce";
constexpr const char* kFinishSum = "_FinishAllReduce";
/// A transport counts in ints.
constexpr size_t kMostBytesAtOnce = size_t{1} << 30;

struct Job {
  Transport* transport = nullptr;  // Null if this process is alone.
  Mutex mutex;
  std::shared_future<void> last_exchange;
};

Transport* join_ranks(const Launch& launch) {
  require(launch.serves_mpi, "it offers MPI no way to find the others");
  void* const open =
      system::load_symbol(system::beside_library("librillet_mpi.so"), "rillet_open_transport");
  Transport* transport = reinterpret_cast<decltype(&rillet_open_transport)>(open)(launch);
  // Under a launcher that it does not know, MPI makes each process a job of its own.
  const int found = transport->num_ranks();
  require(found == launch.num_ranks.value_or(found) && found > launch.rank, "MPI found {} {}",
          found, found == 1 ? "rank" : "ranks");
  return found > 1 ? transport : nullptr;
}

Transport* open_transport() {
  const std::optional<Launch> launch = Launch::detect();
  try {
    return launch ? join_ranks(*launch) : nullptr;
  } catch (const Error& error) {
    fail(ErrorCode::failed_precondition,
         "this process was started as one of several by {} ({}), but cannot join them: {}. Start "
         "it with the mpirun of the MPI that Rillet was built with, or with srun --mpi=pmix. If "
         "each process is a job of its own, set RILLET_ALONE=1",
         launch->launcher, launch->evidence, error.what());
  }
}

Job& job() {
  // Never destroyed: a rank that fails must not wait for an exchange on its way out.
  static Job& instance = *new Job{open_transport()};
  return instance;
}

/// Does `work` on another thread, after all earlier work.
std::shared_future<void> enqueue(std::function<void()> work) {
  Job& shared = job();
  const std::lock_guard lock(shared.mutex);
  auto run = [earlier = shared.last_exchange, work = std::move(work)]() mutable {
    // The future keeps this function, so let go of what it holds.
    if (earlier.valid()) std::exchange(earlier, {}).wait();
    std::exchange(work, nullptr)();
  };
  return shared.last_exchange = std::async(std::launch::async, std::move(run)).share();
}

/// Applies `exchange` to the pieces of `array` in that way.
std::shared_future<void> enqueue(const Array& array, std::function<void(void*, int)> exchange) {
  return enqueue([data = array, exchange = std::move(exchange)]() mutable {
    for (size_t done = 0; done < data.bytes(); done += kMostBytesAtOnce) {
      exchange(static_cast<char*>(data.mutable_raw()) + done,
               static_cast<int>(std::min(kMostBytesAtOnce, data.bytes() - done)));
    }
  });
}

/// NCCL adds the arrays, so those that a GPU has computed never come to the host.
std::shared_future<void> enqueue_on_gpu(cuda::Gpu& gpu, const Array& x, const Array& sum) {
  return enqueue([&gpu, x, sum] {
    gpu.driver().join(rank(), num_ranks(), [](void* data, size_t bytes) {
      job().transport->broadcast(0, data, static_cast<int>(bytes));
    });
    gpu.driver().sum_over_ranks(x.dtype(), x.device_elements(gpu).get(),
                                sum.device_elements(gpu).get(), x.size());
  });
}

struct PendingSum : HostObject {
  static constexpr const char* kDescription = "a sum over ranks";

  Array sum;
  std::shared_future<void> done;
};

std::vector<Tensor> compute_start(const std::vector<Tensor>& inputs, const Attrs& /*attrs*/) {
  const auto pending = std::make_shared<PendingSum>();
  const Array& x = to_array(inputs[0]);
  // All ranks must take the same way, so it cannot depend on where their values happen to be.
  const RuntimeOptions options = default_options();
  if (options.backend == Backend::cuda && x.size() > 0) {
    cuda::Gpu& gpu = cuda::Gpu::get(cuda::Gpu::choose(options.gpu));
    pending->sum = Array::on_device(x.type(), gpu);
    pending->done = enqueue_on_gpu(gpu, x, pending->sum);
  } else {
    pending->sum = x.clone();
    pending->done = enqueue(pending->sum, [dtype = x.dtype()](void* data, int bytes) {
      job().transport->sum(dtype, data, bytes / static_cast<int>(size_of(dtype)));
    });
  }
  return {to_tensor(Array::holding(DType::variant, pending))};
}

std::vector<Tensor> compute_finish(const std::vector<Tensor>& inputs, const Attrs& /*attrs*/) {
  const auto pending = to_array(inputs[0]).object<PendingSum>();
  pending->done.get();
  return {to_tensor(pending->sum)};
}

void register_ops() {
  register_op({.name = kStartSum,
               .signature = "x: T -> pending: variant",
               .compute = compute_start,
               .stateful = true});
  register_op({.name = kFinishSum,
               .signature = "pending: variant -> sum: T",
               .compute = compute_finish,
               .stateful = true});
}

}  // namespace

int rank() { return job().transport != nullptr ? job().transport->rank() : 0; }

int num_ranks() { return job().transport != nullptr ? job().transport->num_ranks() : 1; }

void broadcast_array(int root, Array& array) {
  enqueue(array, [root](void* data, int bytes) {
    job().transport->broadcast(root, data, bytes);
  }).get();
  array.clear_stamp();
}

Operation start_sum(const Tensor& x) {
  static std::once_flag registered;
  std::call_once(registered, register_ops);
  return operation(kStartSum, {x});
}

Tensor finish_sum(const Operation& start) {
  const Tensor x = start.inputs()[0];
  return ensure_shape(call(kFinishSum, {start.output(0)}, {{"T", x.dtype()}}), x.shape());
}

}  // namespace rillet::distributed
