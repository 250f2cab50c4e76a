#include "runtime/segment_cache.h"

#include <algorithm>

#include "core/hash.h"

namespace rillet {

uint64_t SegmentCache::key_of(const Frame& frame) const {
  Hasher hasher;
  for (const Slot slot : key_slots_) hasher.add(frame[slot].type());
  return hasher.value();
}

int SegmentCache::try_run(Frame& frame) {
  const uint64_t key = key_of(frame);
  // Variables are only checked under their locks, so a candidate may still turn the run down.
  for (int rejected = 0;; ++rejected) {
    std::shared_ptr<const Segment> candidate;
    {
      const std::lock_guard lock(mutex_);
      int skipped = 0;
      for (auto [it, end] = entries_.equal_range(key); it != end && candidate == nullptr; ++it) {
        if (!it->second.segment->fits(frame) || skipped++ < rejected) continue;
        it->second.last_use = ++clock_;
        candidate = it->second.segment;
      }
    }
    if (candidate == nullptr) return -1;
    if (candidate->try_run(frame)) return candidate->end;
  }
}

void SegmentCache::insert(const Frame& frame, std::shared_ptr<const Segment> segment) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= kCapacity) {
    entries_.erase(std::min_element(
        entries_.begin(), entries_.end(),
        [](const auto& a, const auto& b) { return a.second.last_use < b.second.last_use; }));
  }
  entries_.emplace(key_of(frame), Entry{std::move(segment), ++clock_});
}

}  // namespace rillet
