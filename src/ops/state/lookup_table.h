// What a table's handle points to.
#pragma once

#include "core/mutex.h"
#include "graph/table_state.h"
#include "ops/support/key_index.h"

namespace rillet::ops {

/// A map between arrays of fixed types. Many threads may use it at once.
///
/// Arguments hold any number of keys, each in their last axes, and values are shaped to match.
class LookupTable : public TableState {
 public:
  static constexpr const char* kDescription = "a lookup table";

  /// A table that is not mutable must be initialised once before it is read.
  ///
  /// A dense table's inputs are keys that `assign` skips, and any other use of which is an error.
  LookupTable(Definition definition, const Type& key, const Type& value, bool is_mutable);

  const Type& key_type() const override { return key_; }
  const Type& value_type() const override { return value_; }
  const Definition& definition() const override { return definition_; }
  bool is_mutable() const override { return is_mutable_; }
  bool is_initialized() const override;
  int64_t size() const override;
  /// The shape of the values for these keys. Throws unless they suit the table.
  Shape values_shape(const Type& keys) const;

  /// `fallback` is one value, or one for each key.
  void find(const Array& keys, const Array& fallback, Array& values) const;
  std::pair<Array, Array> contents() const override;
  std::pair<Array, Array> exported() const override;

  /// Replaces the contents. A table that is not mutable accepts only the same ones again.
  void assign(const Array& keys, const Array& values);
  void insert(const Array& keys, const Array& values);
  void remove(const Array& keys);

 private:
  /// Throws unless the values suit the keys, and returns how many there are.
  int64_t count_pairs(const Array& keys, const Array& values) const;
  Keys keys_in(const Array& keys) const { return {keys, keys.size() / key_.shape.num_elements()}; }
  void check_usable(const Keys& keys, int64_t index) const;
  /// Whether key `index` has the value `index`.
  bool holds(const Keys& keys, const Array& values, int64_t index) const;
  void put(const Keys& keys, const Array& values, int64_t index);

  const Definition definition_;
  const Type key_;
  const Type value_;
  const int64_t value_size_;
  const bool is_mutable_;
  KeyIndex reserved_;

  mutable SharedMutex mutex_;
  bool is_initialized_;
  KeyIndex index_;
  /// A row for each key's number, and spare ones.
  Array values_;
};

}  // namespace rillet::ops
