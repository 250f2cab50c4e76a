// Open addressing with linear probing, at most half full.
#include "ops/support/key_index.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "core/dispatch.h"
#include "core/hash.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

constexpr auto kKeyTypes = kBoolType | kRealTypes | kComplexTypes | kStringType;
constexpr int64_t kFewestSlots = 8;
// How many keys ahead a search asks for the slot's cache line.
constexpr int64_t kLookAhead = 16;

template <class T>
void add_element(Hasher& hasher, const T& element) {
  if constexpr (std::is_same_v<T, std::string>) {
    hasher.add(std::string_view(element));
  } else if constexpr (kIsComplex<T>) {
    add_element(hasher, element.real());
    add_element(hasher, element.imag());
  } else if constexpr (std::is_integral_v<T>) {
    hasher.add(static_cast<uint64_t>(element));
  } else {
    hasher.add(std::bit_cast<uint64_t>(static_cast<double>(element) + 0));  // Which makes -0 a 0.
  }
}

bool are_equal(const Array& a, int64_t a_row, const Array& b, int64_t b_row, int64_t width) {
  bool result = false;
  dispatch(kKeyTypes, a.dtype(), [&]<class T>() {
    result = std::ranges::equal(a.data<T>().subspan(a_row * width, width),
                                b.data<T>().subspan(b_row * width, width),
                                [](const T& x, const T& y) { return x == y; });
  });
  return result;
}

}  // namespace

Keys::Keys(Array elements, int64_t count)
    : elements_(std::move(elements)),
      hashes_(DType::uint64, {count}),
      hash_at_(hashes_.data<uint64_t>().data()) {
  // It differs between processes, so that no input can be made to collide.
  const auto seed = reinterpret_cast<uintptr_t>(&kKeyTypes);
  const int64_t width = count > 0 ? elements_.size() / count : 0;
  dispatch(kKeyTypes, elements_.dtype(), [&]<class T>() {
    const T* element = elements_.data<T>().data();
    for (uint64_t& hash : hashes_.mutable_data<uint64_t>()) {
      Hasher hasher;
      hasher.add(seed);
      for (int64_t i = 0; i < width; ++i) add_element(hasher, *element++);
      hash = hasher.add(seed).value();
    }
  });
}

KeyIndex::KeyIndex(const Type& key)
    : key_(key),
      width_(key.shape.num_elements()),
      hash_decides_(width_ == 1 && is_integer(key.dtype)),
      keys_(key.dtype, Shape{0}.concat(key.shape)) {
  make_room();
}

Array KeyIndex::keys() const { return with_rows(keys_, size_, size_); }

KeyIndex::Slot& KeyIndex::probe(const Keys& keys, int64_t i) const {
  if (i + kLookAhead < keys.size())
    __builtin_prefetch(slot_at_ + (keys.hash_at_[i + kLookAhead] & mask_));
  const uint64_t hash = keys.hash_at_[i];
  for (uint64_t place = hash;; ++place) {
    Slot& slot = slot_at_[place & mask_];
    if (slot.entry == 0) return slot;
    if (slot.hash == hash &&
        (hash_decides_ || are_equal(keys_, slot.entry - 1, keys.elements_, i, width_))) {
      return slot;
    }
  }
}

int64_t KeyIndex::find(const Keys& keys, int64_t i) const { return probe(keys, i).entry - 1; }

int64_t KeyIndex::insert(const Keys& keys, int64_t i) {
  if (const int64_t number = find(keys, i); number != kAbsent) return number;
  make_room();
  copy_elements(keys.elements_, i * width_, keys_, size_ * width_, width_);
  // NaNs get no slot. None could be found, and each would lengthen the search for the next.
  const bool may_be_nan = is_floating(key_.dtype) || is_complex(key_.dtype);
  if (!may_be_nan || are_equal(keys_, size_, keys_, size_, width_))
    probe(keys, i) = {keys.hash_at_[i], size_ + 1};
  return size_++;
}

Ints KeyIndex::insert(const Keys& keys) {
  Ints numbers(keys.size());
  for (int64_t i = 0; i < keys.size(); ++i) numbers[i] = insert(keys, i);
  return numbers;
}

int64_t KeyIndex::remove(const Keys& keys, int64_t i) {
  Slot& slot = probe(keys, i);
  const int64_t gap = slot.entry - 1;
  if (gap == kAbsent) return kAbsent;
  if (gap < size_ - 1) {
    const Array last = keys_.view((size_ - 1) * width_, key_.shape);
    Slot& moved = probe(Keys(last, 1), 0);
    copy_elements(last, 0, keys_, gap * width_, width_);
    moved.entry = gap + 1;
  }
  vacate(slot);
  --size_;
  return gap;
}

void KeyIndex::make_room() {
  if (size_ < keys_.shape()[0]) return;
  const int64_t count = std::max(kFewestSlots, 4 * size_);
  Array slots = Array::zeros(DType::uint64, {count, 2});
  keys_ = with_rows(keys_, count / 2, size_);
  const std::span old(slot_at_, slots_.size() / 2);
  std::swap(slots, slots_);
  slot_at_ = static_cast<Slot*>(slots_.mutable_raw());
  mask_ = count - 1;
  for (const Slot& slot : old) {
    if (slot.entry == 0) continue;
    uint64_t place = slot.hash;
    while (slot_at_[place & mask_].entry != 0) ++place;
    slot_at_[place & mask_] = slot;
  }
}

// Later slots move back, so that no search ends too soon.
void KeyIndex::vacate(Slot& slot) {
  uint64_t gap = &slot - slot_at_;
  for (uint64_t place = gap + 1; slot_at_[place & mask_].entry != 0; ++place) {
    const Slot later = slot_at_[place & mask_];
    if (((place - later.hash) & mask_) < place - gap) continue;
    slot_at_[gap & mask_] = later;
    gap = place;
  }
  slot_at_[gap & mask_] = {};
}

}  // namespace rillet::ops
