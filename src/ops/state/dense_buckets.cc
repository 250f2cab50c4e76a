#include "ops/state/dense_buckets.h"

#include <bit>
#include <vector>

#include "core/fingerprints.h"
#include "core/memory_budget.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

/// The hash of each row of `keys`, of which there are `width` elements in one.
std::vector<uint64_t> bucket_hashes(const Array& keys, int64_t width) {
  std::vector<uint64_t> of_elements;
  if (keys.dtype() == DType::string) {
    for (const std::string& key : keys.data<std::string>()) of_elements.push_back(murmur_hash(key));
  } else {
    for (const int64_t key : keys.to_ints()) of_elements.push_back(static_cast<uint64_t>(key));
  }
  if (width == 1) return of_elements;

  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7800;
  std::vector<uint64_t> hashes(keys.shape()[0]);
  for (int64_t i = 0; i < keys.size(); ++i) {
    uint64_t& hash = hashes[i / width];
    hash ^= of_elements[i] + kGoldenRatio + (hash << 10) + (hash >> 4);
  }
  return hashes;
}

int64_t count_buckets(int64_t entries, const DenseLayout& layout) {
  require(layout.initial_buckets >= 4 &&
              std::has_single_bit(static_cast<uint64_t>(layout.initial_buckets)),
          "initial_num_buckets must be a power of two, and 4 or more, got {}",
          layout.initial_buckets);
  require(layout.max_load_factor > 0 && layout.max_load_factor < 1,
          "max_load_factor must lie between 0 and 1, got {}", layout.max_load_factor);
  int64_t buckets = layout.initial_buckets;
  while (static_cast<double>(entries) > static_cast<double>(buckets) * layout.max_load_factor)
    buckets = checked_multiply(buckets, 2);
  require_room(buckets, sizeof(int64_t));
  return buckets;
}

}  // namespace

std::pair<Array, Array> to_dense_buckets(const Array& keys, const Array& values,
                                         const DenseLayout& layout) {
  const int64_t entries = keys.shape()[0];
  const int64_t buckets = count_buckets(entries, layout);
  const int64_t key_width = layout.empty_key.size();
  const int64_t value_width = values.shape().slice(1, values.rank()).num_elements();
  Array key_buckets(keys.dtype(), {buckets, key_width});
  fill_with(layout.empty_key.reshaped({key_width}), key_buckets);
  Array value_buckets = Array::zeros(values.dtype(), {buckets, value_width});

  const std::vector<uint64_t> hashes = bucket_hashes(keys, key_width);
  std::vector<bool> is_taken(buckets);
  const int64_t mask = buckets - 1;
  for (int64_t row = 0; row < entries; ++row) {
    int64_t bucket = static_cast<int64_t>(hashes[row]) & mask;
    for (int64_t probes = 1; is_taken[bucket]; ++probes) bucket = (bucket + probes) & mask;
    is_taken[bucket] = true;
    copy_elements(keys, row * key_width, key_buckets, bucket * key_width, key_width);
    copy_elements(values, row * value_width, value_buckets, bucket * value_width, value_width);
  }
  return {key_buckets, value_buckets};
}

}  // namespace rillet::ops
