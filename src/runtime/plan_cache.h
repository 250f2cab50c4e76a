// The process's one cache of compiled segments. `Limits::plan_cache_bytes` bounds it.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/memory_budget.h"
#include "core/mutex.h"
#include "runtime/segment.h"

namespace rillet {

/// The bytes of the segments that the cache may still drop.
size_t plan_cache_bytes();

/// The part of the cache for the segments that start at one position. It never loses the one that
/// ran last, so a model that is larger than the cache does not compile in every run. Segments count
/// against the budget under which they were compiled.
class SiteSegments {
 public:
  /// The types of the tensors in `key_slots` narrow down the search.
  explicit SiteSegments(std::vector<Slot> key_slots) : key_slots_(std::move(key_slots)) {}
  SiteSegments(const SiteSegments&) = delete;
  SiteSegments& operator=(const SiteSegments&) = delete;
  ~SiteSegments();

  /// Runs a segment that fits the frame and returns its end, or returns -1 if none fits.
  int try_run(Frame& frame);
  /// The same, but compiles what is missing. Threads that miss together compile it once.
  int compile_and_run(Frame& frame, const std::function<Segment()>& compile);

 private:
  friend size_t plan_cache_bytes();
  struct Entry;
  struct Ledger;
  using Entries = std::list<Entry>;
  using Segments = std::vector<std::shared_ptr<const Segment>>;

  static Ledger& ledger();

  uint64_t key_of(const Frame& frame) const;
  std::shared_ptr<const Segment> find(const Frame& frame, int passed_over);
  std::shared_ptr<Mutex> turn_to_compile(uint64_t key);
  void insert(uint64_t key, std::shared_ptr<const Segment> segment);
  // These need the ledger's lock and the site's. What they drop is to be destroyed without either.
  void make_room(uint64_t key, Segments& dropped);
  void offer_for_eviction(Entries::iterator entry, Segments& dropped);
  void drop(Entries::iterator entry, Segments& dropped);

  struct Entry {
    uint64_t key;
    std::shared_ptr<const Segment> segment;
    size_t bytes;
    /// Since the ledger last passed it.
    bool was_used = false;
    /// Its place in the ledger, unless it is the spared one.
    std::list<std::pair<SiteSegments*, Entries::iterator>>::iterator listing = {};
  };

  const std::vector<Slot> key_slots_;
  Mutex mutex_;
  // In both, the most recently used comes first.
  Entries entries_;
  std::unordered_map<uint64_t, std::vector<Entries::iterator>> by_key_;
  /// The entry that the ledger would have dropped, had it not run last.
  Entries::iterator spared_ = entries_.end();
  size_t bytes_ = 0;
  MemoryCharge charge_;
  std::unordered_map<uint64_t, std::weak_ptr<Mutex>> compiling_;
  std::atomic<int64_t> insertions_ = 0;
};

}  // namespace rillet
