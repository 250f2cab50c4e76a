#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "core/device_memory.h"
#include "core/mutex.h"

namespace rillet {

/// Fewer bytes are not worth the trouble of recovering them.
inline constexpr size_t kSmallestEvictable = size_t{64} << 10U;

/// Elements that need not be in the host's memory: those of a weight, or of a device's result. All
/// copies of their array share them. They can be freed while nobody knows their address, if there
/// is a way to make them again. Many threads may use it at once.
class Evictable {
 public:
  explicit Evictable(std::shared_ptr<void> elements) : elements_(std::move(elements)) {}
  /// Uninitialised elements on a device, which come to the host when it first asks for them.
  Evictable(DeviceMemory& memory, size_t bytes);

  /// The elements, which from now on stay where they are.
  const std::shared_ptr<void>& pin();
  /// Only for the sole owner, who can tell that the address is no longer used.
  void unpin() { is_pinned_.store(false, std::memory_order_relaxed); }
  /// The elements, for as long as the caller holds them.
  std::shared_ptr<void> borrow();
  /// False if they are pinned, borrowed or evicted already. Otherwise `last_use`, if there is one,
  /// may destroy them, and must not throw.
  bool evict(std::function<std::shared_ptr<void>()> recover,
             const std::function<void(void*)>& last_use = {});
  /// Whether a write on the host would reach a borrower, or miss a device.
  bool is_shared();

  /// A copy on a device, which is made once.
  std::shared_ptr<void> on_device(DeviceMemory& memory, size_t bytes);
  /// Only for the sole owner. Drops all copies but that on the device, which may then be written.
  void move_to(DeviceMemory& memory, size_t bytes);
  /// The device that they were made on or moved to, or null.
  DeviceMemory* home() const { return home_; }

 private:
  struct DeviceCopy {
    DeviceMemory* memory;
    std::shared_ptr<void> elements;
  };

  void keep_only(const DeviceCopy& copy, size_t bytes);

  Mutex mutex_;
  std::atomic<bool> is_pinned_ = false;
  // One of these two is null.
  std::shared_ptr<void> elements_;
  std::function<std::shared_ptr<void>()> recover_;
  std::vector<DeviceCopy> device_copies_;
  DeviceMemory* home_ = nullptr;
};

}  // namespace rillet
