#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>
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
    std::shared_ptr<const Segment> segment;
    uint64_t last_use = 0;
  };

  uint64_t key_of(const Frame& frame) const;

  const std::vector<Slot> key_slots_;
  std::mutex mutex_;
  std::unordered_multimap<uint64_t, Entry> entries_;
  uint64_t clock_ = 0;
};

}  // namespace rillet
