#include "runtime/segment_cache.h"

#include <algorithm>

#include "core/hash.h"

namespace rillet {
namespace {

// So many are always kept, and more while they are small: a loop whose state grows needs one for
// each turn. Those with equal keys are searched one by one, so they are never more.
constexpr size_t kUsualSegments = 256;
constexpr size_t kBytesOfMoreSegments = size_t{32} << 20U;
// Old plans must leave a budget for the tensors.
constexpr size_t kBudgetShare = 16;

}  // namespace

uint64_t SegmentCache::key_of(const Frame& frame) const {
  Hasher hasher;
  for (const Slot slot : key_slots_) hasher.add(frame[slot].type());
  return hasher.value();
}

// Variables are only checked under their locks, so a segment that fits may still turn a run down.
// The next search then passes over it.
std::shared_ptr<const Segment> SegmentCache::find(const Frame& frame, int passed_over) {
  const std::lock_guard lock(mutex_);
  if (passed_over == 0 && !entries_.empty() && entries_.front().segment->fits(frame))
    return entries_.front().segment;
  const auto similar = by_key_.find(key_of(frame));
  if (similar == by_key_.end()) return nullptr;
  for (auto entry = similar->second.begin(); entry != similar->second.end(); ++entry) {
    if (!(*entry)->segment->fits(frame) || passed_over-- > 0) continue;
    entries_.splice(entries_.begin(), entries_, *entry);
    std::rotate(similar->second.begin(), entry, entry + 1);
    return entries_.front().segment;
  }
  return nullptr;
}

int SegmentCache::try_run(Frame& frame) {
  for (int rejected = 0; const std::shared_ptr<const Segment> segment = find(frame, rejected);
       ++rejected) {
    if (segment->try_run(frame)) return segment->end;
  }
  return -1;
}

void SegmentCache::drop(Entries::iterator entry) {
  std::vector<Entries::iterator>& similar = by_key_.at(entry->key);
  std::erase(similar, entry);
  if (similar.empty()) by_key_.erase(entry->key);
  bytes_ -= entry->segment->bytes();
  entries_.erase(entry);
}

void SegmentCache::insert(const Frame& frame, std::shared_ptr<const Segment> segment) {
  const std::lock_guard lock(mutex_);
  const size_t bytes = segment->bytes();
  const uint64_t key = key_of(frame);
  if (const auto similar = by_key_.find(key);
      similar != by_key_.end() && similar->second.size() >= kUsualSegments) {
    drop(similar->second.back());
  }
  const auto is_full = [&] {
    const std::shared_ptr<MemoryBudget>& budget = BudgetScope::current();
    return (entries_.size() >= kUsualSegments && bytes_ + bytes > kBytesOfMoreSegments) ||
           (budget != nullptr && bytes_ > budget->limit() / kBudgetShare);
  };
  while (is_full()) drop(std::prev(entries_.end()));
  charge_.resize(bytes_ + bytes);
  Entries added = {{key, std::move(segment)}};
  std::vector<Entries::iterator>& similar = by_key_[key];
  similar.insert(similar.begin(), added.begin());
  entries_.splice(entries_.begin(), added);
  bytes_ += bytes;
}

}  // namespace rillet
