// What a table's handle points to.
#pragma once

#include <shared_mutex>
#include <string>
#include <unordered_map>

#include "core/array.h"

namespace rillet::ops {

/// A map between arrays of fixed types. Many threads may use it at once.
///
/// Arguments hold any number of keys, each in their last axes, and values are shaped to match.
class LookupTable : public HostObject {
 public:
  static constexpr const char* kDescription = "a lookup table";

  /// A table that is not mutable must be initialised once before it is read.
  LookupTable(const Type& key, const Type& value, bool is_mutable);

  const Type& key_type() const { return key_; }
  const Type& value_type() const { return value_; }
  bool is_initialized() const;
  int64_t size() const;
  /// The shape of the values for these keys. Throws unless they suit the table.
  Shape values_shape(const Type& keys) const;

  /// `fallback` is one value, or one for each key.
  void find(const Array& keys, const Array& fallback, Array& values) const;
  /// All keys and all values, as rows.
  std::pair<Array, Array> contents() const;

  /// Replaces the contents. A table that is not mutable accepts only the same ones again.
  void assign(const Array& keys, const Array& values);
  void insert(const Array& keys, const Array& values);
  void remove(const Array& keys);

  /// Sets aside a key with which TensorFlow's dense tables mark unused places. `assign` skips it,
  /// and any other use of it is an error. Call this before the table is shared.
  void reserve_key(const Array& key);

 private:
  /// Throws unless the values suit the keys, and returns how many there are.
  int64_t count_pairs(const Array& keys, const Array& values) const;
  const std::string& key_at(const Array& keys, int64_t index, std::string& buffer) const;
  const std::string& usable_key_at(const Array& keys, int64_t index, std::string& buffer) const;
  bool holds(const std::string& key, const Array& values, int64_t index) const;
  void put(const std::string& key, const Array& keys, const Array& values, int64_t index);

  const Type key_;
  const Type value_;
  const int64_t key_size_;
  const int64_t value_size_;
  const bool is_mutable_;
  std::vector<std::string> reserved_keys_;

  mutable std::shared_mutex mutex_;
  bool is_initialized_;
  /// Where each key lies in the two arrays, which have spare rows at their ends.
  std::unordered_map<std::string, int64_t> rows_;
  Array keys_;
  Array values_;
};

}  // namespace rillet::ops
