#include "core/memory.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/check.h"
#include "core/free_list.h"
#include "core/memory_budget.h"
#include "core/mutex.h"
#include "core/system.h"

namespace rillet {
namespace {

using system::kHugePage;

// Below this, malloc's own free lists do the job.
constexpr size_t kSmallestPooled = size_t{64} << 10U;
// What the pool takes from the system at a time. A page costs nothing until it is touched.
constexpr size_t kRegionBytes = size_t{64} << 20U;
constexpr size_t kMostIdleBytes = size_t{256} << 20U;

[[noreturn]] void out_of_memory(size_t bytes) {
  fail(ErrorCode::resource_exhausted, "cannot allocate {} bytes", bytes);
}

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Blocks lie side by side in huge pages, so that even middling ones cause few page faults and TLB
// misses, and the memory of one serves for the next whatever their sizes.
class BlockPool {
 public:
  void* take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    return pointer(idle_.take(bytes, [this](size_t needed) { grow(needed); }));
  }

  void give(void* data, size_t bytes) {
    const std::lock_guard lock(mutex_);
    idle_.give({reinterpret_cast<size_t>(data), bytes});
    // One block may exceed the bound: that is the result which the next call will want again.
    shrink_to(std::max(kMostIdleBytes, bytes + kRegionBytes));
  }

 private:
  static void* pointer(size_t address) {
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void grow(size_t needed) {
    // A large block that no gap holds often succeeds a smaller one, which would lie idle beside it.
    if (needed > kRegionBytes / 2) shrink_to(0);
    const size_t bytes = round_up(std::max(needed, kRegionBytes), kHugePage);
    void* region = system::allocate_huge_pages(bytes);
    if (region == nullptr) out_of_memory(needed);
    idle_.give({reinterpret_cast<size_t>(region), bytes});
  }

  // Returns the whole pages in gaps to the system, from the smallest gap that is sure to have one.
  void shrink_to(size_t idle_bytes) {
    while (idle_.total_bytes() > idle_bytes) {
      const std::optional<FreeList::Gap> gap = idle_.smallest_holding(2 * kHugePage);
      if (!gap) return;
      const size_t start = round_up(gap->start, kHugePage);
      const size_t bytes = (gap->end() - start) / kHugePage * kHugePage;
      idle_.take({start, bytes});
      system::free_pages(pointer(start), bytes);
    }
  }

  Mutex mutex_;
  FreeList idle_;
};

// Never destroyed, because tensors in static storage may outlive it.
BlockPool& pool() {
  static auto* const instance = new BlockPool;
  return *instance;
}

// AddressSanitizer sees an access past a buffer only if that is an exact allocation of its own.
#ifdef RILLET_EXACT_BUFFERS
constexpr bool kIsExact = true;
#else
constexpr bool kIsExact = false;
#endif

std::shared_ptr<void> allocate(size_t bytes) {
  if constexpr (kIsExact) {
    void* block = nullptr;
    if (posix_memalign(&block, kBufferAlignment, bytes) != 0) out_of_memory(bytes);
    return {block, std::free};
  }
  if (bytes <= kBufferAlignment) {  // One allocation, shared with the reference count.
    return std::make_shared<std::array<std::max_align_t, kBufferAlignment / sizeof(max_align_t)>>();
  }
  if (bytes < kSmallestPooled) {  // Aligning by hand keeps to malloc's fast path.
    size_t space = bytes + kBufferAlignment;
    void* block = std::malloc(space);
    if (block == nullptr) out_of_memory(bytes);
    void* aligned = block;
    std::align(kBufferAlignment, bytes, aligned, space);
    return {aligned, [block](void* /*aligned*/) { std::free(block); }};
  }
  const size_t rounded = round_up(bytes, kBufferAlignment);
  return {pool().take(rounded), [rounded](void* data) { pool().give(data, rounded); }};
}

}  // namespace

std::shared_ptr<void> allocate_buffer(size_t bytes) {
  if (BudgetScope::current() == nullptr) return allocate(bytes);
  return charged(std::max(bytes, kBufferAlignment), [bytes] { return allocate(bytes); });
}

}  // namespace rillet
