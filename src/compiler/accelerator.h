#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/device_memory.h"

namespace rillet::compiler {

/// A processor with memory of its own, and one queue whose work it does in order.
class Accelerator : public DeviceMemory {
 public:
  /// Returns when all queued work is done. Throws if any has failed.
  virtual void wait() = 0;

  /// Queues a copy between two places of its memory that do not overlap.
  virtual void copy(const void* from, void* to, size_t bytes) = 0;

  /// Notes the work that `enqueue` would queue, and gives a quicker way to queue all of it, or an
  /// empty function if that fails. `enqueue` must not allocate, upload, download or wait.
  virtual std::function<void()> record(const std::function<void()>& enqueue) = 0;

  /// While the result lives, freed blocks of these sizes are kept for the next to ask. So a plan
  /// that runs again finds its memory at the same addresses.
  virtual std::shared_ptr<void> reserve(std::vector<size_t> sizes) = 0;

 protected:
  ~Accelerator() = default;
};

}  // namespace rillet::compiler
