#include "ops/state/lookup_table.h"

#include <mutex>

#include "ops/state/dense_buckets.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

const Type& checked_key(const Type& key, const Type& value) {
  require(is_integer(key.dtype) || key.dtype == DType::string,
          "keys must be integers or strings, got {}", key.dtype);
  require(key.shape.num_elements() > 0 && value.shape.num_elements() >= 0,
          "a table cannot map {} to {}", key, value);
  return key;
}

}  // namespace

LookupTable::LookupTable(Definition definition, const Type& key, const Type& value, bool is_mutable)
    : definition_(std::move(definition)),
      key_(checked_key(key, value)),
      value_(value),
      value_size_(value.shape.num_elements()),
      is_mutable_(is_mutable),
      reserved_(key),
      is_initialized_(is_mutable),
      index_(key),
      values_(value.dtype, Shape{0}.concat(value.shape)) {
  for (const Array& reserved : definition_.inputs) {
    require(reserved.type() == key_, "a reserved key must be {}, got {}", key_, reserved.type());
    check_usable(keys_in(reserved), 0);
    reserved_.insert(keys_in(reserved));
  }
}

bool LookupTable::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return is_initialized_;
}

int64_t LookupTable::size() const {
  const std::shared_lock lock(mutex_);
  return index_.size();
}

Shape LookupTable::values_shape(const Type& keys) const {
  const int outer = keys.shape.rank() - key_.shape.rank();
  require(keys.dtype == key_.dtype && outer >= 0 &&
              keys.shape.slice(outer, keys.shape.rank()) == key_.shape,
          "each key must be {}, got {}", key_, keys);
  return keys.shape.slice(0, outer).concat(value_.shape);
}

void LookupTable::find(const Array& keys, const Array& fallback, Array& values) const {
  const int64_t count = count_pairs(keys, values);
  const bool is_shared = fallback.shape() == value_.shape;
  require(fallback.dtype() == value_.dtype && (is_shared || fallback.shape() == values.shape()),
          "the default must be {} or {}, got {}", value_, values.type(), fallback.type());
  const Keys wanted = keys_in(keys);
  fill_with(fallback, values);
  Ints rows(count);
  const std::shared_lock lock(mutex_);
  if (!is_initialized_) fail(ErrorCode::failed_precondition, "the table is not initialised");
  for (int64_t i = 0; i < count; ++i) {
    check_usable(wanted, i);
    rows[i] = index_.find(wanted, i);
  }
  copy_rows(values_, rows, values);
}

std::pair<Array, Array> LookupTable::contents() const {
  const std::shared_lock lock(mutex_);
  return {index_.keys(), with_rows(values_, index_.size(), index_.size())};
}

std::pair<Array, Array> LookupTable::exported() const {
  const auto [keys, values] = contents();
  if (definition_.inputs.empty()) return {keys, values};
  const Attrs& attrs = definition_.attrs;
  return to_dense_buckets(keys, values,
                          {.empty_key = definition_.inputs[0],
                           .initial_buckets = attrs.find("initial_num_buckets")->as_int(),
                           .max_load_factor = attrs.find("max_load_factor")->as_float()});
}

void LookupTable::assign(const Array& keys, const Array& values) {
  const int64_t count = count_pairs(keys, values);
  const Keys given = keys_in(keys);
  LookupTable fresh({}, key_, value_, true);
  for (int64_t i = 0; i < count; ++i) {
    if (reserved_.find(given, i) != KeyIndex::kAbsent) continue;
    if (!is_mutable_ && fresh.index_.find(given, i) != KeyIndex::kAbsent &&
        !fresh.holds(given, values, i)) {
      fail(ErrorCode::failed_precondition, "key {} appears earlier with another value", i);
    }
    fresh.put(given, values, i);
  }
  const std::unique_lock lock(mutex_);
  if (!is_mutable_ && is_initialized_) {
    bool is_same = index_.size() == fresh.index_.size();
    for (int64_t i = 0; is_same && i < count; ++i) is_same = holds(given, values, i);
    if (!is_same) fail(ErrorCode::failed_precondition, "the table already has other contents");
  }
  index_ = std::move(fresh.index_);
  values_ = fresh.values_;
  is_initialized_ = true;
}

void LookupTable::insert(const Array& keys, const Array& values) {
  require(is_mutable_, "the table is not mutable");
  const int64_t count = count_pairs(keys, values);
  const Keys given = keys_in(keys);
  const std::unique_lock lock(mutex_);
  for (int64_t i = 0; i < count; ++i) {
    check_usable(given, i);
    put(given, values, i);
  }
}

void LookupTable::remove(const Array& keys) {
  require(is_mutable_, "the table is not mutable");
  values_shape(keys.type());
  const Keys given = keys_in(keys);
  const std::unique_lock lock(mutex_);
  for (int64_t i = 0; i < given.size(); ++i) {
    check_usable(given, i);
    const int64_t gap = index_.remove(given, i);
    if (gap != KeyIndex::kAbsent && gap < index_.size())
      copy_elements(values_, index_.size() * value_size_, values_, gap * value_size_, value_size_);
  }
}

int64_t LookupTable::count_pairs(const Array& keys, const Array& values) const {
  const Type expected = {value_.dtype, values_shape(keys.type())};
  require(values.type() == expected, "the values for the keys {} must be {}, got {}", keys.type(),
          expected, values.type());
  return keys.size() / key_.shape.num_elements();
}

void LookupTable::check_usable(const Keys& keys, int64_t index) const {
  require(reserved_.size() == 0 || reserved_.find(keys, index) == KeyIndex::kAbsent,
          "key {} is the table's empty key or its deleted key", index);
}

bool LookupTable::holds(const Keys& keys, const Array& values, int64_t index) const {
  const int64_t row = index_.find(keys, index);
  return row != KeyIndex::kAbsent && identical(values_.view(row * value_size_, value_.shape),
                                               values.view(index * value_size_, value_.shape));
}

void LookupTable::put(const Keys& keys, const Array& values, int64_t index) {
  const int64_t count = index_.size();
  if (count == values_.shape()[0]) values_ = with_rows(values_, 2 * count + 1, count);
  const int64_t found = index_.find(keys, index);
  const int64_t row = found == KeyIndex::kAbsent ? count : found;
  copy_elements(values, index * value_size_, values_, row * value_size_, value_size_);
  // Last, so that a table which passes its budget has no entry without a value.
  if (found == KeyIndex::kAbsent) index_.insert(keys, index);
}

}  // namespace rillet::ops
