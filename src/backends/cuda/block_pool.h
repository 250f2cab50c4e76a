#pragma once

#include <map>
#include <set>
#include <span>

#include "backends/cuda/driver.h"
#include "core/mutex.h"

namespace rillet::cuda {

/// A GPU's memory. Asking the driver is slow, so a freed block is kept while some plan has reserved
/// its size, and no longer. Many threads may use it at once.
class BlockPool {
 public:
  BlockPool(Driver& driver, size_t most_idle_bytes)
      : driver_(driver), most_idle_bytes_(most_idle_bytes) {}

  /// Throws `resource_exhausted`.
  void* take(size_t bytes);
  /// Work that is queued may still use the block: its next user will queue behind that.
  void give(void* block, size_t bytes) noexcept;

  void reserve(std::span<const size_t> sizes);
  void release(std::span<const size_t> sizes) noexcept;

  /// What the driver has given and not yet got back.
  size_t held_bytes();

 private:
  struct Shelf {
    size_t reserved = 0;
    /// The lowest goes first, so that the order in which blocks return does not matter.
    std::set<void*> idle;
  };

  void free_idle(Shelf& shelf, size_t bytes, size_t keeping) noexcept;

  Driver& driver_;
  size_t most_idle_bytes_;
  Mutex mutex_;
  std::map<size_t, Shelf> shelves_;
  size_t idle_bytes_ = 0;
  size_t held_bytes_ = 0;
};

}  // namespace rillet::cuda
