#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/segment.h"

namespace rillet {

/// The segments that start at one position, of which the least recently used are dropped.
class SegmentCache {
 public:
  /// The types of the tensors in `key_slots` narrow down the search.
  explicit SegmentCache(std::vector<Slot> key_slots) : key_slots_(std::move(key_slots)) {}

  /// Runs a segment that fits the frame and returns its end, or returns -1 if none fits.
  int try_run(Frame& frame);
  /// `frame` is the one that the segment was made for.
  void insert(const Frame& frame, std::shared_ptr<const Segment> segment);

 private:
  static constexpr size_t kCapacity = 256;

  struct Entry {
    uint64_t key;
    std::shared_ptr<const Segment> segment;
  };

  uint64_t key_of(const Frame& frame) const;
  std::shared_ptr<const Segment> find(uint64_t key, const Frame& frame, int passed_over);

  const std::vector<Slot> key_slots_;
  std::mutex mutex_;
  /// The most recently used comes last. Searching this short array for a key is quicker than
  /// following a table's pointers, and usually ends at once.
  std::vector<Entry> entries_;
};

}  // namespace rillet
