#include "core/evictable.h"

#include "core/memory.h"

namespace rillet {

Evictable::Evictable(DeviceMemory& memory, size_t bytes) {
  keep_only({&memory, memory.allocate(bytes)}, bytes);
}

const std::shared_ptr<void>& Evictable::pin() {
  if (is_pinned_.load(std::memory_order_acquire)) return elements_;
  const std::lock_guard lock(mutex_);
  if (elements_ == nullptr) elements_ = recover_();
  recover_ = nullptr;
  is_pinned_.store(true, std::memory_order_release);
  return elements_;
}

std::shared_ptr<void> Evictable::borrow() {
  const std::lock_guard lock(mutex_);
  return elements_ != nullptr ? elements_ : recover_();
}

bool Evictable::evict(std::function<std::shared_ptr<void>()> recover,
                      const std::function<void(void*)>& last_use) {
  const std::lock_guard lock(mutex_);
  if (is_pinned_ || elements_.use_count() != 1 || home_ != nullptr) return false;
  if (last_use) last_use(elements_.get());
  recover_ = std::move(recover);
  elements_.reset();
  device_copies_.clear();
  return true;
}

bool Evictable::is_shared() {
  const std::lock_guard lock(mutex_);
  return elements_.use_count() > 1 || !device_copies_.empty();
}

std::shared_ptr<void> Evictable::on_device(DeviceMemory& memory, size_t bytes) {
  const std::lock_guard lock(mutex_);
  for (const DeviceCopy& copy : device_copies_) {
    if (copy.memory == &memory) return copy.elements;
  }
  std::shared_ptr<void> copy = memory.allocate(bytes);
  memory.upload((elements_ != nullptr ? elements_ : recover_()).get(), copy.get(), bytes);
  device_copies_.push_back({&memory, copy});
  return copy;
}

void Evictable::move_to(DeviceMemory& memory, size_t bytes) {
  const bool is_only_there = home_ == &memory && device_copies_.size() == 1 && elements_ == nullptr;
  if (!is_only_there) keep_only({&memory, on_device(memory, bytes)}, bytes);
}

void Evictable::keep_only(const DeviceCopy& copy, size_t bytes) {
  recover_ = [copy, bytes] {
    std::shared_ptr<void> elements = allocate_buffer(bytes);
    copy.memory->download(copy.elements.get(), elements.get(), bytes);
    return elements;
  };
  unpin();
  elements_.reset();
  device_copies_ = {copy};
  home_ = copy.memory;
}

}  // namespace rillet
