#include "backends/cuda/gpu.h"

#include <array>
#include <cstdlib>
#include <map>

#include "core/launch.h"
#include "core/memory_budget.h"
#include "core/system.h"

namespace rillet::cuda {
namespace {

// Of a GPU's memory, at most one part in this many lies idle in the pool.
constexpr size_t kIdleShare = 4;

Platform& platform() {
  static Platform& instance = []() -> Platform& {
    const char* chosen = std::getenv("RILLET_CUDA_MODULE");
    try {
      void* const open = system::load_symbol(
          chosen != nullptr ? chosen : system::beside_library("librillet_cuda.so"),
          "rillet_open_cuda");
      return *reinterpret_cast<decltype(&rillet_open_cuda)>(open)();
    } catch (const Error& error) {
      fail(ErrorCode::failed_precondition,
           "no GPU can be used: {}. The CUDA back end needs an NVIDIA GPU, its driver, and a build "
           "of Rillet that found the CUDA toolkit",
           error.what());
    }
  }();
  return instance;
}

std::string describe(const Matrices& matrices) {
  return to_string(Ints{matrices.is_transposed ? 1 : 0, matrices.row_stride, matrices.batch_stride,
                        matrices.offset});
}

}  // namespace

std::string describe(const Product& it) {
  return fmt::format("dot {}{} of {} and {} rounding {} bias {} relu {}", it.dtype,
                     to_string(Ints{it.batch, it.m, it.k, it.n}), describe(it.a), describe(it.b),
                     static_cast<int>(it.rounding), it.has_bias, it.has_relu);
}

std::string describe(const Convolution& it) {
  constexpr std::array kPasses = {"", "input gradient of ", "filter gradient of "};
  return fmt::format("{}convolution {}{} by {} stride {} dilation {} padding {}{}{}",
                     kPasses[static_cast<int>(it.pass)], it.dtype, to_string(it.input),
                     to_string(it.filter), to_string(it.strides), to_string(it.dilations),
                     to_string(it.padding), it.tf32 ? " tf32" : "", it.winograd ? "" : " direct");
}

std::vector<GpuDescription> Gpu::list() {
  try {
    return platform().gpus();
  } catch (const Error&) {
    return {};
  }
}

int Gpu::choose(std::optional<int> number) {
  const auto count = static_cast<int>(platform().gpus().size());
  const int chosen = number ? *number : default_gpu(count);
  if (chosen < 0 || chosen >= count)
    fail(ErrorCode::failed_precondition, "there is no gpu:{}: this machine has {}", chosen, count);
  return chosen;
}

Gpu& Gpu::get(int number) {
  static Mutex mutex;
  // Never destroyed, because tensors in static storage may outlive them.
  static auto* const opened = new std::map<int, Gpu*>;
  const std::lock_guard lock(mutex);
  Gpu*& gpu = (*opened)[number];
  if (gpu == nullptr)
    gpu = new Gpu(*platform().open(number), platform().gpus()[number].memory_bytes);
  return *gpu;
}

Gpu::Gpu(Driver& driver, size_t memory_bytes)
    : driver_(driver), pool_(driver, memory_bytes / kIdleShare) {}

std::shared_ptr<void> Gpu::allocate(size_t bytes) {
  bytes = aligned(bytes);
  return charged(bytes, [&] {
    return std::shared_ptr<void>(pool_.take(bytes),
                                 [this, bytes](void* block) { pool_.give(block, bytes); });
  });
}

void Gpu::upload(const void* from, void* to, size_t bytes) {
  ++counts_.uploads;
  driver_.upload(from, to, bytes);
}

void Gpu::download(const void* from, void* to, size_t bytes) {
  ++counts_.downloads;
  driver_.download(from, to, bytes);
}

std::function<void()> Gpu::record(const std::function<void()>& enqueue) {
  std::function<void()> launch = driver_.record(enqueue);
  if (launch == nullptr) {
    ++counts_.failed_recordings;
    return nullptr;
  }
  return [this, launch = std::move(launch)] {
    ++counts_.replays;
    launch();
  };
}

std::shared_ptr<void> Gpu::reserve(std::vector<size_t> sizes) {
  for (size_t& bytes : sizes) bytes = aligned(bytes);
  pool_.reserve(sizes);
  return {&pool_, [sizes = std::move(sizes)](BlockPool* pool) { pool->release(sizes); }};
}

template <class T, class Make>
std::shared_ptr<const T> Gpu::shared(const std::string& key, const Make& make) {
  std::unique_lock lock(mutex_);
  if (const auto found = shared_.find(key); found != shared_.end()) {
    if (const auto known = found->second.lock()) return std::static_pointer_cast<const T>(known);
  }
  lock.unlock();  // Compiling takes long.
  std::shared_ptr<const T> made = make();
  lock.lock();
  std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
  shared_[key] = made;
  return made;
}

std::shared_ptr<const Code> Gpu::compile(const std::string& source,
                                         std::span<const std::string> kernels) {
  return shared<Code>(source, [&] { return driver_.compile(source, kernels); });
}

std::shared_ptr<const Routine> Gpu::find(const Product& product) {
  return shared<Routine>(describe(product), [&] { return driver_.find(product); });
}

std::shared_ptr<const Routine> Gpu::find(const Convolution& convolution) {
  return shared<Routine>(describe(convolution), [&] { return driver_.find(convolution); });
}

}  // namespace rillet::cuda
