#include "backends/cpu/picking.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace rillet::cpu {
namespace {

// Copies from `kSize` to twice as many bytes, as two moves that may overlap.
template <int64_t kSize>
void copy_both_ends(std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, kSize);
  std::memcpy(to + bytes - kSize, from + bytes - kSize, kSize);
}

template <class Index, class Copy>
void pick_each(const std::byte* table, int64_t table_rows, int64_t bytes,
               std::span<const Index> indices, std::byte* to, const Copy& copy) {
  for (const int64_t row : indices) {
    if (row >= 0 && row < table_rows) [[likely]] {
      copy(to, table + row * bytes, bytes);
    } else {
      std::memset(to, 0, bytes);
    }
    to += bytes;
  }
}

// Calls `use` with the quickest way to copy this many bytes. Single elements and pixels are common,
// and much faster without a call.
template <class Use>
void with_copier(int64_t bytes, const Use& use) {
  if (bytes >= 4 && bytes <= 8) return use([](auto... all) { copy_both_ends<4>(all...); });
  if (bytes > 8 && bytes <= 16) return use([](auto... all) { copy_both_ends<8>(all...); });
  use([](auto... all) { std::memcpy(all...); });
}

template <class Index>
void pick_rows(const std::byte* table, int64_t table_rows, int64_t bytes, const std::byte* indices,
               int64_t count, std::byte* to) {
  const std::span all(reinterpret_cast<const Index*>(indices), count);
  with_copier(bytes, [&](auto copy) { pick_each(table, table_rows, bytes, all, to, copy); });
}

}  // namespace

void copy_row(std::byte* to, const std::byte* from, int64_t bytes) {
  with_copier(bytes, [&](auto copy) { copy(to, from, bytes); });
}

Picker::Picker(const Type& x, const Type& indices)
    : index_bytes_(element_bytes(indices.dtype)),
      tables_per_batch_(x.shape[1]),
      table_rows_(x.shape[2]),
      picks_(indices.shape[1]),
      row_bytes_(x.shape[3] * element_bytes(x.dtype)) {}

void Picker::copy(const std::byte* x, const std::byte* indices, Range bytes, std::byte* to) const {
  const int64_t first = std::min(round_up(bytes.begin, row_bytes_), bytes.end);
  const int64_t last = std::max(bytes.end / row_bytes_ * row_bytes_, first);
  copy_part(x, indices, {bytes.begin, first}, to);
  copy_part(x, indices, {last, bytes.end}, to + (last - bytes.begin));
  const auto pick = index_bytes_ == sizeof(int64_t) ? pick_rows<int64_t> : pick_rows<int32_t>;
  for (Range rows{first / row_bytes_, last / row_bytes_}; rows.size() > 0;) {
    const int64_t table = rows.begin / picks_;
    const int64_t count = std::min(rows.end, (table + 1) * picks_) - rows.begin;
    const int64_t index = table / tables_per_batch_ * picks_ + rows.begin % picks_;
    pick(x + table * table_rows_ * row_bytes_, table_rows_, row_bytes_,
         indices + index * index_bytes_, count, to + (rows.begin * row_bytes_ - bytes.begin));
    rows.begin += count;
  }
}

const std::byte* Picker::find(const std::byte* x, const std::byte* indices, Range bytes) const {
  const int64_t offset = bytes.begin % row_bytes_;
  if (offset + bytes.size() > row_bytes_) return nullptr;
  const std::byte* start = row(x, indices, bytes.begin / row_bytes_);
  return start != nullptr ? start + offset : nullptr;
}

// Null if the index is out of range.
const std::byte* Picker::row(const std::byte* x, const std::byte* indices, int64_t number) const {
  const int64_t table = number / picks_;
  const int64_t i = table / tables_per_batch_ * picks_ + number % picks_;
  const int64_t index = index_bytes_ == sizeof(int64_t)
                            ? reinterpret_cast<const int64_t*>(indices)[i]
                            : reinterpret_cast<const int32_t*>(indices)[i];
  if (index < 0 || index >= table_rows_) return nullptr;
  return x + (table * table_rows_ + index) * row_bytes_;
}

// For bytes within one row.
void Picker::copy_part(const std::byte* x, const std::byte* indices, Range bytes,
                       std::byte* to) const {
  if (bytes.size() == 0) return;
  if (const std::byte* from = find(x, indices, bytes)) {
    std::memcpy(to, from, bytes.size());
  } else {
    std::memset(to, 0, bytes.size());
  }
}

}  // namespace rillet::cpu
