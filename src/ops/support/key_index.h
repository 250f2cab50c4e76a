// A hash table whose keys are runs of elements of any dtype.
#pragma once

#include <cstdint>

#include "core/array.h"

namespace rillet::ops {

/// An array as `count` keys of equal length, with their hashes. Keys are equal if their elements
/// are, so both zeros are one key, and a key with a NaN equals none.
class Keys {
 public:
  Keys(Array elements, int64_t count);

  int64_t size() const { return hashes_.size(); }

 private:
  friend class KeyIndex;

  Array elements_;
  Array hashes_;
  const uint64_t* hash_at_;
};

/// Numbers distinct keys from 0, in the order in which they are added.
class KeyIndex {
 public:
  static constexpr int64_t kAbsent = -1;

  /// `key` is the type of one key.
  explicit KeyIndex(const Type& key);

  int64_t size() const { return size_; }
  /// All keys, as rows.
  Array keys() const;

  /// The number of key i, or `kAbsent`. It is quickest when asked for the keys in turn.
  int64_t find(const Keys& keys, int64_t i) const;
  /// The same, but adds a key that is absent. If it throws, nothing has changed.
  int64_t insert(const Keys& keys, int64_t i);
  /// The same for all keys.
  Ints insert(const Keys& keys);
  /// Gives the number that key i had, which the last key then takes, or `kAbsent`.
  int64_t remove(const Keys& keys, int64_t i);

 private:
  struct Slot {
    uint64_t hash;
    /// One more than the key's number, or 0 if the slot is free.
    int64_t entry;
  };

  /// The slot that holds the key, or the free one where it belongs.
  Slot& probe(const Keys& keys, int64_t i) const;
  void make_room();
  void vacate(Slot& slot);

  Type key_;
  int64_t width_;
  /// A single integer's hash is a permutation of it.
  bool hash_decides_;
  int64_t size_ = 0;
  Array keys_;  // With spare rows at its end.
  Array slots_;
  Slot* slot_at_ = nullptr;
  uint64_t mask_ = 0;
};

}  // namespace rillet::ops
