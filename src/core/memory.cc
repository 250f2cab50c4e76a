#include "core/memory.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/check.h"
#include "core/system.h"

namespace rillet {
namespace {

// Below this, malloc's own free lists do the job.
constexpr size_t kSmallestPooled = size_t{64} << 10U;
constexpr size_t kPoolBytes = size_t{256} << 20U;
constexpr size_t kPoolBlocks = 256;

[[noreturn]] void out_of_memory(size_t bytes) {
  fail(ErrorCode::resource_exhausted, "cannot allocate {} bytes", bytes);
}

// Eight sizes for each power of two, so that similar requests share blocks. The pages of the
// excess are never touched.
size_t size_class(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / 8;
  return (bytes + step - 1) / step * step;
}

class BlockPool {
 public:
  BlockPool() { idle_.reserve(kPoolBlocks + 1); }

  void* take(size_t bytes) {
    {
      const std::lock_guard lock(mutex_);
      // The newest block is the likeliest to be in cache.
      for (auto block = idle_.end(); block != idle_.begin();) {
        if ((--block)->bytes != bytes) continue;
        void* data = block->data;
        idle_bytes_ -= bytes;
        idle_.erase(block);
        return data;
      }
    }
    void* data = system::allocate_pages(bytes);
    if (data == nullptr) out_of_memory(bytes);
    return data;
  }

  void give(void* data, size_t bytes) {
    const std::lock_guard lock(mutex_);
    idle_.push_back({data, bytes});
    idle_bytes_ += bytes;
    // One block may exceed the bound: that is the result which the next call will want again.
    while (idle_.size() > kPoolBlocks || (idle_bytes_ > kPoolBytes && idle_.size() > 1)) {
      free_oldest();
    }
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    while (!idle_.empty()) free_oldest();
  }

 private:
  struct Block {
    void* data;
    size_t bytes;
  };

  void free_oldest() {
    system::free_pages(idle_.front().data, idle_.front().bytes);
    idle_bytes_ -= idle_.front().bytes;
    idle_.erase(idle_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> idle_;
  size_t idle_bytes_ = 0;
};

// Never destroyed, because tensors in static storage may outlive it.
BlockPool& pool() {
  static auto* const instance = new BlockPool;
  return *instance;
}

}  // namespace

std::shared_ptr<void> allocate_buffer(size_t bytes) {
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
  const size_t rounded = size_class(bytes);
  return {pool().take(rounded), [rounded](void* data) { pool().give(data, rounded); }};
}

void release_pooled_buffers() { pool().clear(); }

}  // namespace rillet
