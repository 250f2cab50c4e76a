#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/memory_budget.h"
#include "runtime/segment.h"

namespace rillet {

/// The segments that start at one position, of which the least recently used are dropped. They
/// count against the budget under which they were compiled.
class SegmentCache {
 public:
  /// The types of the tensors in `key_slots` narrow down the search.
  explicit SegmentCache(std::vector<Slot> key_slots) : key_slots_(std::move(key_slots)) {}

  /// Runs a segment that fits the frame and returns its end, or returns -1 if none fits.
  int try_run(Frame& frame);
  /// `frame` is the one that the segment was made for.
  void insert(const Frame& frame, std::shared_ptr<const Segment> segment);

 private:
  struct Entry {
    uint64_t key;
    std::shared_ptr<const Segment> segment;
  };
  using Entries = std::list<Entry>;

  uint64_t key_of(const Frame& frame) const;
  std::shared_ptr<const Segment> find(const Frame& frame, int passed_over);
  void drop(Entries::iterator entry);

  const std::vector<Slot> key_slots_;
  std::mutex mutex_;
  // In both, the most recently used comes first.
  Entries entries_;
  std::unordered_map<uint64_t, std::vector<Entries::iterator>> by_key_;
  size_t bytes_ = 0;
  MemoryCharge charge_;
};

}  // namespace rillet
