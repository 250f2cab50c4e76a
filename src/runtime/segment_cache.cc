#include "runtime/segment_cache.h"

#include <algorithm>

#include "core/hash.h"

namespace rillet {

uint64_t SegmentCache::key_of(const Frame& frame) const {
  Hasher hasher;
  for (const Slot slot : key_slots_) hasher.add(frame[slot].type());
  return hasher.value();
}

// Variables are only checked under their locks, so a segment that fits may still turn a run down.
// The next search then passes over it.
std::shared_ptr<const Segment> SegmentCache::find(uint64_t key, const Frame& frame,
                                                  int passed_over) {
  const std::lock_guard lock(mutex_);
  for (auto entry = entries_.end(); entry != entries_.begin();) {
    if ((--entry)->key != key || !entry->segment->fits(frame) || passed_over-- > 0) continue;
    std::rotate(entry, entry + 1, entries_.end());
    return entries_.back().segment;
  }
  return nullptr;
}

int SegmentCache::try_run(Frame& frame) {
  const uint64_t key = key_of(frame);
  for (int rejected = 0; const std::shared_ptr<const Segment> segment = find(key, frame, rejected);
       ++rejected) {
    if (segment->try_run(frame)) return segment->end;
  }
  return -1;
}

void SegmentCache::insert(const Frame& frame, std::shared_ptr<const Segment> segment) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= kCapacity) entries_.erase(entries_.begin());
  entries_.push_back({key_of(frame), std::move(segment)});
}

}  // namespace rillet
