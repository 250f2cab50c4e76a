#include "runtime/devices.h"

#include <atomic>
#include <list>

#include "backends/cpu/target.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/target.h"
#include "backends/reference/target.h"
#include "core/mutex.h"
#include "core/system.h"
#include "rillet/devices.h"

namespace rillet {
namespace {

std::unique_ptr<compiler::Target> make_target(const RuntimeOptions& options, int threads) {
  if (options.backend == Backend::reference) return reference::make_target();
  return options.backend == Backend::cuda ? cuda::make_target(options)
                                          : cpu::make_target(options, threads);
}

std::atomic<const compiler::Device*>& current_default() {
  static std::atomic<const compiler::Device*> device = &device_for({});
  return device;
}

}  // namespace

const compiler::Device& device_for(const RuntimeOptions& options) {
  static Mutex mutex;
  // Never destroyed, because compiled programs refer to them.
  static auto* const devices = new std::list<compiler::Device>;
  const std::lock_guard lock(mutex);
  for (const compiler::Device& device : *devices) {
    if (device.options == options) return device;
  }
  ThreadPool& pool = ThreadPool::shared(options.threads);
  return devices->emplace_back(make_target(options, pool.threads()), &pool,
                               /*optimizes=*/options.backend != Backend::reference, options);
}

const compiler::Device& default_device() { return *current_default().load(); }

RuntimeOptions default_options() { return default_device().options; }

void set_default_options(const RuntimeOptions& options) {
  current_default() = &device_for(options);
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices = {{"cpu:0", fmt::format("{} cores", system::usable_cores())}};
  for (const auto& [model, bytes] : cuda::Gpu::list())
    devices.push_back({fmt::format("gpu:{}", devices.size() - 1), model, bytes});
  return devices;
}

}  // namespace rillet
