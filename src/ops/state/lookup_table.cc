#include "ops/state/lookup_table.h"

#include <algorithm>
#include <mutex>

#include "ops/state/dense_buckets.h"
#include "ops/support/element_keys.h"

namespace rillet::ops {
namespace {

/// `rows` rows of `type`, of which the first `kept` are copied from `old`.
Array resized(const Array& old, const Type& type, int64_t rows, int64_t kept) {
  Array result(type.dtype, Shape{rows}.concat(type.shape));
  if (kept > 0) copy_elements(old, 0, result, 0, kept * type.shape.num_elements());
  return result;
}

/// What an entry takes in the map: its node, with a link and a hash, and a share of the buckets.
size_t entry_bytes(const std::string& key) {
  return sizeof(std::pair<std::string, int64_t>) + 4 * sizeof(void*) + key.size();
}

}  // namespace

LookupTable::LookupTable(Definition definition, const Type& key, const Type& value, bool is_mutable)
    : definition_(std::move(definition)),
      key_(key),
      value_(value),
      key_size_(key.shape.num_elements()),
      value_size_(value.shape.num_elements()),
      is_mutable_(is_mutable),
      is_initialized_(is_mutable) {
  require(is_integer(key.dtype) || key.dtype == DType::string,
          "keys must be integers or strings, got {}", key.dtype);
  require(key_size_ > 0 && value_size_ >= 0, "a table cannot map {} to {}", key, value);
  for (const Array& reserved : definition_.inputs) {
    require(reserved.type() == key_, "a reserved key must be {}, got {}", key_, reserved.type());
    std::string buffer;
    reserved_keys_.push_back(usable_key_at(reserved, 0, buffer));
  }
}

bool LookupTable::is_initialized() const {
  const std::shared_lock lock(mutex_);
  return is_initialized_;
}

int64_t LookupTable::size() const {
  const std::shared_lock lock(mutex_);
  return std::ssize(rows_);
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
  const std::shared_lock lock(mutex_);
  if (!is_initialized_) fail(ErrorCode::failed_precondition, "the table is not initialised");
  std::string buffer;
  for (int64_t i = 0; i < count; ++i) {
    const auto found = rows_.find(usable_key_at(keys, i, buffer));
    const int64_t row = found != rows_.end() ? found->second : is_shared ? 0 : i;
    copy_elements(found != rows_.end() ? values_ : fallback, row * value_size_, values,
                  i * value_size_, value_size_);
  }
}

std::pair<Array, Array> LookupTable::contents() const {
  const std::shared_lock lock(mutex_);
  const int64_t count = std::ssize(rows_);
  return {resized(keys_, key_, count, count), resized(values_, value_, count, count)};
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
  LookupTable fresh({}, key_, value_, true);
  std::string key;
  for (int64_t i = 0; i < count; ++i) {
    if (std::count(reserved_keys_.begin(), reserved_keys_.end(), key_at(keys, i, key)) > 0)
      continue;
    if (!is_mutable_ && fresh.rows_.contains(key) && !fresh.holds(key, values, i)) {
      fail(ErrorCode::failed_precondition, "key {} appears earlier with another value", i);
    }
    fresh.put(key, keys, values, i);
  }
  const std::unique_lock lock(mutex_);
  if (!is_mutable_ && is_initialized_) {
    const bool is_same =
        rows_.size() == fresh.rows_.size() &&
        std::all_of(fresh.rows_.begin(), fresh.rows_.end(), [&](const auto& entry) {
          return holds(entry.first, fresh.values_, entry.second);
        });
    if (!is_same) fail(ErrorCode::failed_precondition, "the table already has other contents");
  }
  rows_ = std::move(fresh.rows_);
  rows_charge_ = std::move(fresh.rows_charge_);
  keys_ = fresh.keys_;
  values_ = fresh.values_;
  is_initialized_ = true;
}

void LookupTable::insert(const Array& keys, const Array& values) {
  require(is_mutable_, "the table is not mutable");
  const int64_t count = count_pairs(keys, values);
  const std::unique_lock lock(mutex_);
  std::string buffer;
  for (int64_t i = 0; i < count; ++i) put(usable_key_at(keys, i, buffer), keys, values, i);
}

void LookupTable::remove(const Array& keys) {
  require(is_mutable_, "the table is not mutable");
  values_shape(keys.type());
  const std::unique_lock lock(mutex_);
  std::string buffer;
  for (int64_t i = 0; i < keys.size() / key_size_; ++i) {
    const auto removed = rows_.extract(usable_key_at(keys, i, buffer));
    const int64_t last = std::ssize(rows_);
    if (removed.empty()) continue;
    rows_charge_.remove(entry_bytes(removed.key()));
    if (removed.mapped() == last) continue;
    const int64_t gap = rows_[key_at(keys_, last, buffer)] = removed.mapped();
    copy_elements(keys_, last * key_size_, keys_, gap * key_size_, key_size_);
    copy_elements(values_, last * value_size_, values_, gap * value_size_, value_size_);
  }
}

int64_t LookupTable::count_pairs(const Array& keys, const Array& values) const {
  const Type expected = {value_.dtype, values_shape(keys.type())};
  require(values.type() == expected, "the values for the keys {} must be {}, got {}", keys.type(),
          expected, values.type());
  return keys.size() / key_size_;
}

const std::string& LookupTable::key_at(const Array& keys, int64_t index,
                                       std::string& buffer) const {
  if (key_.dtype == DType::string && key_size_ == 1)
    return buffer = keys.data<std::string>()[index];
  buffer.clear();
  for (int64_t i = 0; i < key_size_; ++i) append_key(keys, index * key_size_ + i, buffer);
  return buffer;
}

const std::string& LookupTable::usable_key_at(const Array& keys, int64_t index,
                                              std::string& buffer) const {
  require(
      std::count(reserved_keys_.begin(), reserved_keys_.end(), key_at(keys, index, buffer)) == 0,
      "key {} is the table's empty key or its deleted key", index);
  return buffer;
}

bool LookupTable::holds(const std::string& key, const Array& values, int64_t index) const {
  const auto found = rows_.find(key);
  return found != rows_.end() && identical(values_.view(found->second * value_size_, value_.shape),
                                           values.view(index * value_size_, value_.shape));
}

void LookupTable::put(const std::string& key, const Array& keys, const Array& values,
                      int64_t index) {
  const int64_t count = std::ssize(rows_);
  if (!keys_.defined() || count == keys_.shape()[0]) {
    values_ = resized(values_, value_, 2 * count + 1, count);
    keys_ = resized(keys_, key_, 2 * count + 1, count);
  }
  const auto found = rows_.find(key);
  const int64_t row = found == rows_.end() ? count : found->second;
  copy_elements(keys, index * key_size_, keys_, row * key_size_, key_size_);
  copy_elements(values, index * value_size_, values_, row * value_size_, value_size_);
  if (row < count) return;
  // Last, so that a table which passes its budget has no entry without a value.
  rows_charge_.add(entry_bytes(key));
  rows_.emplace(key, row);
}

}  // namespace rillet::ops
