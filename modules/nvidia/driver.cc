// Memory, kernels and graphs, through the CUDA driver.
#include <array>

#include "compiler.h"
#include "libraries.h"

namespace rillet::cuda {
namespace {

class LoadedCode final : public Code {
 public:
  LoadedCode(Context& context, const std::string& image, std::span<const std::string> names)
      : context_(context) {
    const Context::Use use(context);
    CUmodule module = nullptr;
    check(cuModuleLoadData(&module, image.data()), "cuModuleLoadData");
    module_.reset(module);
    for (const std::string& name : names)
      check(cuModuleGetFunction(&kernels_.emplace_back(), module, name.c_str()),
            "cuModuleGetFunction");
  }

  ~LoadedCode() override {
    context_.when_idle([module = module_.release()] { cuModuleUnload(module); });
  }

  void launch(size_t kernel, int64_t blocks, std::span<void*> pointers) const override {
    const Context::Use use(context_);
    parameters_.clear();
    for (void*& pointer : pointers) parameters_.push_back(static_cast<void*>(&pointer));
    check(cuLaunchKernel(kernels_[kernel], static_cast<unsigned>(blocks), 1, 1, kBlockThreads, 1, 1,
                         0, context_.stream(), parameters_.data(), nullptr),
          "cuLaunchKernel");
  }

 private:
  Context& context_;
  Owned<CUmodule, cuModuleUnload> module_;
  std::vector<CUfunction> kernels_;
  mutable std::vector<void*> parameters_;  // The context's lock guards it.
};

int attribute_of(CUdevice device, CUdevice_attribute name) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, name, device), "cuDeviceGetAttribute");
  return value;
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(CUdevice device)
      : architecture_(10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
        context_(device) {}

  void* allocate(size_t bytes) override {
    const Context::Use use(context_);
    CUdeviceptr block = 0;
    const CUresult result = cuMemAlloc(&block, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "cuMemAlloc");
    return reinterpret_cast<void*>(block);  // NOLINT(performance-no-int-to-ptr)
  }

  void free(void* block) noexcept override {
    context_.when_idle([block] { cuMemFree(on_device(block)); });
  }

  void copy(const void* from, void* to, size_t bytes) override {
    const Context::Use use(context_);
    check(cuMemcpyDtoDAsync(on_device(to), on_device(from), bytes, context_.stream()),
          "cuMemcpyDtoDAsync");
  }

  // The host's memory may be pinned, and then even an upload reads it after the call has returned.
  void upload(const void* from, void* to, size_t bytes) override {
    const Context::Use use(context_);
    check(cuMemcpyHtoDAsync(on_device(to), from, bytes, context_.stream()), "cuMemcpyHtoDAsync");
    wait();
  }

  void download(const void* from, void* to, size_t bytes) override {
    const Context::Use use(context_);
    check(cuMemcpyDtoHAsync(to, on_device(from), bytes, context_.stream()), "cuMemcpyDtoHAsync");
    wait();
  }

  void wait() override {
    const Context::Use use(context_);
    check(cuStreamSynchronize(context_.stream()), "work on the GPU");
  }

  std::function<void()> record(const std::function<void()>& enqueue) override {
    const Context::Use use(context_);
    const Owned<CUgraph, cuGraphDestroy> captured = capture(enqueue);
    CUgraphExec made = nullptr;
    if (captured == nullptr ||
        cuGraphInstantiateWithFlags(&made, captured.get(), 0) != CUDA_SUCCESS) {
      return nullptr;
    }
    const std::shared_ptr<CUgraphExec_st> graph(
        made, [this](CUgraphExec it) { context_.when_idle([it] { cuGraphExecDestroy(it); }); });
    return [this, graph] {
      const Context::Use launching(context_);
      check(cuGraphLaunch(graph.get(), context_.stream()), "cuGraphLaunch");
    };
  }

  std::unique_ptr<const Code> compile(const std::string& source,
                                      std::span<const std::string> kernels) override {
    return std::make_unique<LoadedCode>(context_, compile_for(architecture_, source), kernels);
  }

  std::unique_ptr<const Routine> find(const Product& product) override {
    return cublas_.find(product);
  }
  std::unique_ptr<const Routine> find(const Convolution& convolution) override {
    return cudnn_.find(convolution);
  }

  void join(int rank, int ranks, const std::function<void(void*, size_t)>& share) override {
    nccl_.join(rank, ranks, share);
  }

  void sum_over_ranks(DType dtype, const void* from, void* to, size_t count) override {
    nccl_.sum(dtype, from, to, count);
  }

 private:
  // Null if it fails, as it does when another thread of the host program waits for the device. A
  // fault that is not the capture's comes again when the work is launched plainly.
  Owned<CUgraph, cuGraphDestroy> capture(const std::function<void()>& enqueue) {
    // The stricter modes would forbid calls to the host program's other threads, or to cuDNN.
    if (cuStreamBeginCapture(context_.stream(), CU_STREAM_CAPTURE_MODE_RELAXED) != CUDA_SUCCESS)
      return nullptr;
    try {
      enqueue();
    } catch (const Error& error) {
      end_capture();
      if (error.code() == ErrorCode::cancelled || error.code() == ErrorCode::deadline_exceeded)
        throw;
      return nullptr;
    } catch (...) {
      end_capture();
      throw;
    }
    return end_capture();
  }

  Owned<CUgraph, cuGraphDestroy> end_capture() {
    CUgraph graph = nullptr;
    if (cuStreamEndCapture(context_.stream(), &graph) != CUDA_SUCCESS) return nullptr;
    return Owned<CUgraph, cuGraphDestroy>(graph);
  }

  int architecture_;
  Context context_;
  Cublas cublas_{context_};
  Cudnn cudnn_{context_};
  Nccl nccl_{context_};
};

class CudaPlatform final : public Platform {
 public:
  CudaPlatform() {
    check(cuInit(0), "cuInit");
    int count = 0;
    check(cuDeviceGetCount(&count), "cuDeviceGetCount");
    for (int number = 0; number < count; ++number) {
      CUdevice& device = devices_.emplace_back();
      check(cuDeviceGet(&device, number), "cuDeviceGet");
      std::array<char, 256> name{};
      check(cuDeviceGetName(name.data(), name.size() - 1, device), "cuDeviceGetName");
      check(cuDeviceTotalMem(&gpus_.emplace_back(GpuDescription{name.data()}).memory_bytes, device),
            "cuDeviceTotalMem");
    }
  }

  const std::vector<GpuDescription>& gpus() const override { return gpus_; }
  Driver* open(int gpu) override { return new CudaDriver(devices_[gpu]); }

 private:
  std::vector<CUdevice> devices_;
  std::vector<GpuDescription> gpus_;
};

}  // namespace
}  // namespace rillet::cuda

rillet::cuda::Platform* rillet_open_cuda() { return new rillet::cuda::CudaPlatform; }
