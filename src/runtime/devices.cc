#include "runtime/devices.h"

#include <atomic>
#include <list>
#include <mutex>

#include "cpu/target.h"

namespace rillet {
namespace {

struct Entry {
  RuntimeOptions options;
  compiler::Device device;
};

compiler::Device make_device(const RuntimeOptions& options) {
  ThreadPool& pool = ThreadPool::shared(options.threads);
  if (options.backend == Backend::cpu) return {cpu::make_target(options, pool.threads()), &pool};
  if (options.backend == Backend::reference) {
    return {compiler::make_reference_target(), &pool, /*optimizes=*/false};
  }
  fail(ErrorCode::unimplemented, "this build of Rillet has no CUDA back end");
}

// Entries are never destroyed, because compiled programs refer to them.
const Entry& entry_for(const RuntimeOptions& options) {
  static std::mutex mutex;
  static auto* const entries = new std::list<Entry>;
  const std::lock_guard lock(mutex);
  for (const Entry& entry : *entries) {
    if (entry.options == options) return entry;
  }
  return entries->emplace_back(options, make_device(options));
}

std::atomic<const Entry*>& default_entry() {
  static std::atomic<const Entry*> entry = &entry_for({});
  return entry;
}

}  // namespace

const compiler::Device& device_for(const RuntimeOptions& options) {
  return entry_for(options).device;
}

const compiler::Device& default_device() { return default_entry().load()->device; }

RuntimeOptions default_options() { return default_entry().load()->options; }

void set_default_options(const RuntimeOptions& options) { default_entry() = &entry_for(options); }

}  // namespace rillet
