// A best-fit allocator, played through at compile time. It takes n log n, which matters because
// plans are compiled while a model runs.
#include "compiler/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/check.h"
#include "core/memory.h"

namespace rillet::compiler {
namespace {

class Heap {
 public:
  size_t allocate(size_t bytes) {
    auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      grow_for(bytes);
      fit = by_size_.lower_bound({bytes, 0});
    }
    const auto [size, offset] = *fit;
    remove_gap(offset);
    if (size > bytes) add_gap(offset + bytes, size - bytes);
    return offset;
  }

  void free(size_t offset, size_t bytes) {
    if (by_offset_.contains(offset + bytes)) bytes += remove_gap(offset + bytes);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, size] = *--before;
      if (start + size == offset) {
        bytes += remove_gap(start);
        offset = start;
      }
    }
    add_gap(offset, bytes);
  }

  size_t size() const { return end_; }

 private:
  // Extends the gap at the end, if there is one, to `bytes`.
  void grow_for(size_t bytes) {
    if (!by_offset_.empty()) {
      const auto [start, size] = *by_offset_.rbegin();
      if (start + size == end_) bytes -= size;
    }
    free(end_, bytes);
    end_ = checked_add(static_cast<int64_t>(end_), static_cast<int64_t>(bytes));
  }

  void add_gap(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  size_t remove_gap(size_t offset) {
    const size_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

size_t padded(size_t bytes) {
  return (std::max<size_t>(bytes, 1) + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> lifetimes) {
  std::vector<size_t> births(lifetimes.size());
  std::iota(births.begin(), births.end(), 0);
  std::vector<size_t> deaths = births;
  const auto sort_by = [&](std::vector<size_t>& order, int Lifetime::* step) {
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return lifetimes[a].*step < lifetimes[b].*step; });
  };
  sort_by(births, &Lifetime::first_step);
  sort_by(deaths, &Lifetime::last_step);

  ArenaLayout layout{.offsets = std::vector<size_t>(lifetimes.size())};
  Heap heap;
  auto dying = deaths.begin();
  for (const size_t born : births) {
    for (; lifetimes[*dying].last_step < lifetimes[born].first_step; ++dying) {
      heap.free(layout.offsets[*dying], padded(lifetimes[*dying].bytes));
    }
    layout.offsets[born] = heap.allocate(padded(lifetimes[born].bytes));
  }
  layout.bytes = heap.size();
  return layout;
}

}  // namespace rillet::compiler
