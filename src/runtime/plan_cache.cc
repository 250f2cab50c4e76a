#include "runtime/plan_cache.h"

#include <algorithm>

#include "core/hash.h"
#include "rillet/limits.h"

namespace rillet {
namespace {

// Segments with equal keys are searched one by one.
constexpr size_t kMostWithOneKey = 256;
// Old plans must leave a budget for the tensors.
constexpr size_t kBudgetShare = 16;

}  // namespace

// The entries of all sites, for eviction by the clock algorithm: one that has been used since its
// last turn goes to the back. So a hit takes only its site's lock, which comes after this one.
struct SiteSegments::Ledger {
  void shrink(Segments& dropped) {
    const auto limit = static_cast<size_t>(limits().plan_cache_bytes);
    for (size_t second_chances = listings.size(); bytes > limit;) {
      const auto [site, entry] = listings.front();
      const std::lock_guard lock(site->mutex_);
      if (std::exchange(entry->was_used, false) && second_chances > 0) {
        --second_chances;
        listings.splice(listings.end(), listings, listings.begin());
      } else {
        site->offer_for_eviction(entry, dropped);
      }
    }
  }

  void remove(const Entry& entry) {
    bytes -= entry.bytes;
    listings.erase(entry.listing);
  }

  Mutex mutex;
  std::list<std::pair<SiteSegments*, Entries::iterator>> listings;
  size_t bytes = 0;
};

SiteSegments::Ledger& SiteSegments::ledger() {
  static auto* const instance = new Ledger;  // Never destroyed: static models have sites.
  return *instance;
}

size_t plan_cache_bytes() {
  const std::lock_guard lock(SiteSegments::ledger().mutex);
  return SiteSegments::ledger().bytes;
}

SiteSegments::~SiteSegments() {
  const std::lock_guard lock(ledger().mutex);
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry != spared_) ledger().remove(*entry);
  }
}

uint64_t SiteSegments::key_of(const Frame& frame) const {
  Hasher hasher;
  for (const Slot slot : key_slots_) hasher.add(frame[slot].type());
  return hasher.value();
}

// Variables are only checked under their locks, so a segment that fits may still turn a run down.
// The next search then passes over it.
std::shared_ptr<const Segment> SiteSegments::find(const Frame& frame, int passed_over) {
  const std::lock_guard lock(mutex_);
  const auto use_first = [&] {
    entries_.front().was_used = true;
    return entries_.front().segment;
  };
  if (passed_over == 0 && !entries_.empty() && entries_.front().segment->fits(frame))
    return use_first();
  const auto similar = by_key_.find(key_of(frame));
  if (similar == by_key_.end()) return nullptr;
  for (auto entry = similar->second.begin(); entry != similar->second.end(); ++entry) {
    if (!(*entry)->segment->fits(frame) || passed_over-- > 0) continue;
    entries_.splice(entries_.begin(), entries_, *entry);
    std::rotate(similar->second.begin(), entry, entry + 1);
    return use_first();
  }
  return nullptr;
}

int SiteSegments::try_run(Frame& frame) {
  for (int rejected = 0; const std::shared_ptr<const Segment> segment = find(frame, rejected);
       ++rejected) {
    if (segment->try_run(frame)) return segment->end;
  }
  return -1;
}

int SiteSegments::compile_and_run(Frame& frame, const std::function<Segment()>& compile) {
  const uint64_t key = key_of(frame);
  const std::shared_ptr<Mutex> turn = turn_to_compile(key);
  while (true) {
    const int64_t insertions = insertions_;
    if (const int end = try_run(frame); end >= 0) return end;
    std::unique_lock lock(*turn);
    if (insertions_ != insertions) continue;  // Another thread may have compiled it.
    const auto segment = std::make_shared<const Segment>(compile());
    insert(key, segment);
    lock.unlock();
    // It fails only if another thread has just given a variable a new shape.
    if (segment->try_run(frame)) return segment->end;
  }
}

std::shared_ptr<Mutex> SiteSegments::turn_to_compile(uint64_t key) {
  const std::lock_guard lock(mutex_);
  std::erase_if(compiling_, [](const auto& turn) { return turn.second.expired(); });
  std::shared_ptr<Mutex> turn = compiling_[key].lock();
  if (turn == nullptr) compiling_[key] = turn = std::make_shared<Mutex>();
  return turn;
}

void SiteSegments::insert(uint64_t key, std::shared_ptr<const Segment> segment) {
  const size_t bytes = segment->bytes();
  Entries added = {{key, std::move(segment), bytes}};
  decltype(Ledger::listings) listing = {{this, added.begin()}};
  added.front().listing = listing.begin();

  Segments dropped;
  const std::lock_guard ledger_lock(ledger().mutex);
  {
    const std::lock_guard lock(mutex_);
    make_room(key, dropped);
    charge_.resize(bytes_ + bytes);
    std::vector<Entries::iterator>& similar = by_key_[key];
    similar.insert(similar.begin(), added.begin());
    entries_.splice(entries_.begin(), added);
    bytes_ += bytes;
    ++insertions_;
  }
  ledger().listings.splice(ledger().listings.end(), listing);
  ledger().bytes += bytes;
  ledger().shrink(dropped);
}

void SiteSegments::make_room(uint64_t key, Segments& dropped) {
  if (const auto similar = by_key_.find(key);
      similar != by_key_.end() && similar->second.size() >= kMostWithOneKey) {
    drop(similar->second.back(), dropped);
  }
  const std::shared_ptr<MemoryBudget>& budget = BudgetScope::current();
  while (budget != nullptr && bytes_ > budget->limit() / kBudgetShare)
    drop(std::prev(entries_.end()), dropped);
}

void SiteSegments::offer_for_eviction(Entries::iterator entry, Segments& dropped) {
  if (entry != entries_.begin()) return drop(entry, dropped);
  if (spared_ != entries_.end()) drop(spared_, dropped);
  ledger().remove(*entry);
  spared_ = entry;
}

void SiteSegments::drop(Entries::iterator entry, Segments& dropped) {
  dropped.push_back(entry->segment);
  if (entry == spared_) {
    spared_ = entries_.end();
  } else {
    ledger().remove(*entry);
  }
  std::vector<Entries::iterator>& similar = by_key_.at(entry->key);
  std::erase(similar, entry);
  if (similar.empty()) by_key_.erase(entry->key);
  bytes_ -= entry->bytes;
  charge_.remove(entry->bytes);
  entries_.erase(entry);
}

}  // namespace rillet
