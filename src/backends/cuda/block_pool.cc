#include "backends/cuda/block_pool.h"

#include "core/check.h"

namespace rillet::cuda {
namespace {

// A result is often made while the one before it is still held.
constexpr size_t kBlocksPerReservation = 2;

}  // namespace

void* BlockPool::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto found = shelves_.find(bytes);
      found != shelves_.end() && !found->second.idle.empty()) {
    idle_bytes_ -= bytes;
    return found->second.idle.extract(found->second.idle.begin()).value();
  }
  void* block = driver_.allocate(bytes);
  if (block == nullptr) {
    for (auto& [size, shelf] : shelves_) free_idle(shelf, size, 0);
    block = driver_.allocate(bytes);
  }
  if (block == nullptr) {
    fail(ErrorCode::resource_exhausted, "cannot allocate {} bytes on the GPU, where {} are in use",
         bytes, held_bytes_);
  }
  held_bytes_ += bytes;
  return block;
}

void BlockPool::give(void* block, size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found = shelves_.find(bytes);
  if (found != shelves_.end() && idle_bytes_ + bytes <= most_idle_bytes_ &&
      found->second.idle.size() < kBlocksPerReservation * found->second.reserved) {
    try {
      found->second.idle.insert(block);
      idle_bytes_ += bytes;
      return;
    } catch (const std::bad_alloc&) {  // Then it goes back to the driver.
    }
  }
  driver_.free(block);
  held_bytes_ -= bytes;
}

void BlockPool::reserve(std::span<const size_t> sizes) {
  const std::lock_guard lock(mutex_);
  for (const size_t bytes : sizes) ++shelves_[bytes].reserved;
}

void BlockPool::release(std::span<const size_t> sizes) noexcept {
  const std::lock_guard lock(mutex_);
  for (const size_t bytes : sizes) {
    const auto found = shelves_.find(bytes);
    free_idle(found->second, bytes, kBlocksPerReservation * --found->second.reserved);
    if (found->second.reserved == 0) shelves_.erase(found);
  }
}

size_t BlockPool::held_bytes() {
  const std::lock_guard lock(mutex_);
  return held_bytes_;
}

void BlockPool::free_idle(Shelf& shelf, size_t bytes, size_t keeping) noexcept {
  while (shelf.idle.size() > keeping) {
    driver_.free(shelf.idle.extract(shelf.idle.begin()).value());
    idle_bytes_ -= bytes;
    held_bytes_ -= bytes;
  }
}

}  // namespace rillet::cuda
