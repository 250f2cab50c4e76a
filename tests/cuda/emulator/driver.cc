// The CUDA driver: devices, memory, streams, graphs and modules.
#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "emulator.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

using Queue = std::vector<std::function<void()>>;

struct CUstream_st {
  Queue queued;
  std::optional<Queue> captured;
  bool is_spoiled = false;  ///< Then the capture takes no more work, and gives no graph.
};

struct CUctx_st {
  CUstream_st stream;
};

struct CUgraph_st {
  Queue work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUfunc_st {
  void (*call)(void**);
  int parameters;
  emulator::Thread* thread;
};

struct CUmod_st {
  int file = -1;
  void* library = nullptr;
  std::list<CUfunc_st> kernels;
};

namespace emulator {
namespace {

constexpr int kGpus = 2;
constexpr size_t kMemoryBytes = size_t{4} << 30U;
constexpr size_t kAlignment = 256;
// No processor has addresses with this bit.
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 54U;

struct Allocation {
  size_t bytes;
  std::byte* pages;
  size_t mapped_bytes;
};

struct Machine {
  std::recursive_mutex mutex;
  std::array<CUctx_st, kGpus> contexts;
  std::map<uintptr_t, Allocation> allocations;
  size_t allocated_bytes = 0;
};

Machine& machine() {
  static Machine& instance = *new Machine;
  return instance;
}

// The module pushes one context at a time, perhaps several times over.
thread_local CUcontext current = nullptr;
thread_local int pushes = 0;

CUstream_st& current_stream() {
  expect_context();
  return current->stream;
}

void expect_no_capture() { expect(!current_stream().captured, "a capture only launches kernels"); }

// The compiler may keep what a restricted pointer leads to in a register, across a barrier.
void expect_no_restricted_sharing(std::string_view source) {
  constexpr std::string_view kStart = "__global__";
  for (size_t start = source.find(kStart); start != std::string_view::npos;) {
    const size_t end = source.find(kStart, start + 1);
    const std::string_view kernel = source.substr(start, end - start);
    expect(kernel.find("__syncthreads") == std::string_view::npos ||
               kernel.find("__restrict__ scratch") == std::string_view::npos,
           "scratch that threads may share across a barrier is not restricted");
    start = end;
  }
}

// Kernels are compiled with --ftz, which covers float32. Here it covers float64 too.
void run_flushing_denormals(const Queue& queue) {
#if defined(__x86_64__)
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | 0x8040U);
#endif
  for (const auto& work : queue) work();
#if defined(__x86_64__)
  _mm_setcsr(mode);
#endif
}

}  // namespace

void expect(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "emulator: broken rule: %s\n", rule);
  std::abort();
}

bool is_dry() { return std::getenv("RILLET_EMULATOR_DRY") != nullptr; }

bool has_fault(std::string_view name) {
  const char* fault = std::getenv("RILLET_EMULATOR_FAULT");
  return fault != nullptr && fault == name;
}

void expect_context() { expect(current != nullptr, "a call has a current context"); }

void* on_host(const void* device_address, size_t bytes) {
  const std::lock_guard lock(machine().mutex);
  const auto address = reinterpret_cast<uintptr_t>(device_address);
  auto found = machine().allocations.upper_bound(address);
  expect(found != machine().allocations.begin() &&
             address + bytes <= (--found)->first + found->second.bytes,
         "an address lies in a live block of the device");
  return std::bit_cast<void*>(address & ~kDeviceBit);
}

void enqueue(const void* stream, std::function<void()> work) {
  CUstream_st& own = current_stream();
  expect(stream == &own, "work goes to the stream of the current context");
  if (!is_dry()) (own.captured ? *own.captured : own.queued).push_back(std::move(work));
}

void finish_queued_work() {
  expect_no_capture();
  const std::lock_guard lock(machine().mutex);
  run_flushing_denormals(std::exchange(current_stream().queued, {}));
}

}  // namespace emulator

using namespace emulator;

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "an emulated error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = kGpus;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int number) {
  *device = number;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::snprintf(name, length, "Emulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = kMemoryBytes;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice /*device*/) {
  *value = name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &machine().contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  expect(pushes++ == 0 || current == context, "contexts do not interleave on one thread");
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* popped) {
  expect_context();
  *popped = --pushes == 0 ? std::exchange(current, nullptr) : current;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  expect_no_capture();
  expect(bytes > 0, "a block is not empty");
  const std::lock_guard lock(machine().mutex);
  if (machine().allocated_bytes + bytes > kMemoryBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto page = static_cast<size_t>(getpagesize());
  const size_t usable = (bytes + page - 1) / page * page;
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + usable, page, PROT_NONE);
  if (!is_dry()) std::memset(pages, 0xff, usable);
  *address =
      reinterpret_cast<uintptr_t>(pages + (usable - bytes) / kAlignment * kAlignment) | kDeviceBit;
  machine().allocations[*address] = {bytes, pages, usable + page};
  machine().allocated_bytes += bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  expect_no_capture();
  const std::lock_guard lock(machine().mutex);
  const auto block = machine().allocations.extract(address);
  expect(!block.empty(), "a block is freed once");
  machine().allocated_bytes -= block.mapped().bytes;
  munmap(block.mapped().pages, block.mapped().mapped_bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  expect_no_capture();
  enqueue(stream, [=] { std::memcpy(on_host(std::bit_cast<void*>(to), bytes), from, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  expect_no_capture();
  if (is_dry()) std::memset(to, 0, bytes);
  enqueue(stream, [=] { std::memcpy(to, on_host(std::bit_cast<void*>(from), bytes), bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  enqueue(stream, [=] {
    std::memcpy(on_host(std::bit_cast<void*>(to), bytes),
                on_host(std::bit_cast<void*>(from), bytes), bytes);
  });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  enqueue(stream, [=] { std::memset(on_host(std::bit_cast<void*>(to), bytes), value, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  *stream = &current_stream();
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream /*stream*/) {
  finish_queued_work();
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  expect_no_capture();
  if (has_fault("capture_cannot_begin")) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  stream->captured.emplace();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  Queue work = std::exchange(stream->captured, {}).value();
  *graph = nullptr;
  if (std::exchange(stream->is_spoiled, false) || has_fault("capture_is_spoiled_at_its_end"))
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  *graph = new CUgraph_st{std::move(work)};
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* made, CUgraph graph,
                                     unsigned long long /*flags*/) {
  expect_context();
  if (has_fault("graph_is_refused")) return CUDA_ERROR_OUT_OF_MEMORY;
  *made = new CUgraphExec_st{*graph};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  for (const auto& work : graph->work) enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  expect_no_capture();
  ImageHeader header{};
  std::memcpy(&header, image, sizeof header);
  const std::string_view source(static_cast<const char*>(image) + sizeof header,
                                header.source_bytes);
  expect_no_restricted_sharing(source);
  if (const char* folder = std::getenv("RILLET_EMULATOR_SOURCES")) {
    std::ofstream(std::string(folder) + "/" +
                  std::to_string(std::hash<std::string_view>()(source)) + ".cu")
        << source;
  }
  *module = new CUmod_st;
  if (is_dry()) return CUDA_SUCCESS;
  const int file = (*module)->file = memfd_create("kernels", MFD_CLOEXEC);
  expect(std::cmp_equal(write(file, source.end(), header.library_bytes), header.library_bytes),
         "an image can be stored");
  (*module)->library =
      dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW | RTLD_LOCAL);
  expect((*module)->library != nullptr, "an image can be loaded");
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule module, const char* name) {
  *kernel = &module->kernels.emplace_back();
  if (is_dry()) return CUDA_SUCCESS;
  void* const call = dlsym(module->library, (std::string("call_") + name).c_str());
  if (call == nullptr) return CUDA_ERROR_NOT_FOUND;
  **kernel = {
      reinterpret_cast<void (*)(void**)>(call),
      *static_cast<int*>(dlsym(module->library, (std::string("parameters_of_") + name).c_str())),
      static_cast<Thread*>(dlsym(module->library, "emulated_thread"))};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  expect(current_stream().queued.empty(), "a module is unloaded after its kernels have run");
  const std::unique_ptr<CUmod_st> owner(module);
  if (is_dry()) return CUDA_SUCCESS;
  dlclose(module->library);
  close(module->file);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  expect(blocks >= 1 && blocks <= INT32_MAX && threads >= 1 && threads <= 1024,
         "a launch has a valid size");
  expect(grid_y * grid_z * block_y * block_z == 1 && shared_bytes == 0 && extra == nullptr,
         "a launch is one that can be emulated");
  // As if another thread had called cudaDeviceSynchronize.
  if (stream->captured && !stream->captured->empty() && has_fault("capture_is_spoiled"))
    stream->is_spoiled = true;
  if (stream->is_spoiled) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  std::vector<void*> pointers(kernel->parameters);
  for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = *static_cast<void**>(parameters[i]);
  enqueue(stream, [=] {
    std::vector<void*> translated = pointers;
    for (void*& pointer : translated) pointer = pointer == nullptr ? nullptr : on_host(pointer, 1);
    run_grid(blocks, threads, *kernel->thread, [&] { kernel->call(translated.data()); });
  });
  return CUDA_SUCCESS;
}
