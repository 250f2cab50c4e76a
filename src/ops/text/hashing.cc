// Ops that hash strings into buckets, and rows into fingerprints.
#include <cstring>

#include "core/fingerprints.h"
#include "ops/support/host_arrays.h"

namespace rillet::ops {
namespace {

template <class Hash>
void lower_buckets(Lowering& op, Hash hash) {
  const int64_t buckets = op.attr("num_buckets").as_int();
  require(buckets > 0, "num_buckets must be positive, got {}", buckets);
  lower_string_map(op, [buckets, hash](std::string_view text) {
    return static_cast<int64_t>(hash(text) % static_cast<uint64_t>(buckets));
  });
}

void lower_strong_buckets(Lowering& op) {
  const Ints& key = op.attr("key").as_ints();
  require(key.size() == 2, "key must hold two numbers, got {}", to_string(key));
  lower_buckets(op, [key](std::string_view text) { return keyed_hash(key[0], key[1], text); });
}

void fingerprint_shape(Inference& op) {
  op.with_rank(1, 0);
  op.set_shape(0, {op.with_min_rank(0, 1).dim(0), sizeof(uint64_t)});
}

/// Several strings are fingerprinted one by one, and then those fingerprints together.
uint64_t fingerprint_of(const Array& row) {
  if (row.dtype() != DType::string) {
    return fingerprint({static_cast<const char*>(row.raw()), row.bytes()});
  }
  if (row.size() == 1) return fingerprint(row.item<std::string>());
  Array parts(DType::uint64, {row.size()});
  auto part = parts.mutable_data<uint64_t>().begin();
  for (const std::string& text : row.data<std::string>()) *part++ = fingerprint(text);
  return fingerprint_of(parts);
}

void fingerprint_rows(std::span<const Array> operands, std::span<Array> results) {
  const auto& method = operands[1].item<std::string>();
  require(method == "farmhash64", "method must be farmhash64, got '{}'", method);
  const Shape row = operands[0].shape().slice(1, operands[0].rank());
  for (int64_t i = 0; i < operands[0].shape()[0]; ++i) {
    const uint64_t hash = fingerprint_of(operands[0].view(i * row.num_elements(), row));
    std::memcpy(&results[0].mutable_data<uint8_t>()[i * sizeof hash], &hash, sizeof hash);
  }
}

void register_hashing_ops(OpRegistry& registry) {
  registry.add({.name = "StringToHashBucket",
                .doc = "The bucket of each string, by MurmurHash.",
                .signature = "string_tensor: string -> output: int64",
                .shape = same_shape,
                .lower = [](Lowering& op) { lower_buckets(op, murmur_hash); }});
  registry.add({.name = "StringToHashBucketFast",
                .doc = "The bucket of each string, by FarmHash.",
                .signature = "input: string -> output: int64",
                .shape = same_shape,
                .lower = [](Lowering& op) { lower_buckets(op, fingerprint); }});
  registry.add({.name = "StringToHashBucketStrong",
                .doc = "The bucket of each string, by SipHash with a key.",
                .signature = "input: string -> output: int64",
                .shape = same_shape,
                .lower = lower_strong_buckets});
  registry.add(
      {.name = "Fingerprint",
       .doc = "Eight bytes that identify each row.",
       .signature = "data: T, method: string -> fingerprint: uint8 where T: number|bool|string",
       .shape = fingerprint_shape,
       .lower = [](Lowering& op) { lower_to_host_call(op, fingerprint_rows); },
       .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kHashingFamily = {"Hashing", register_hashing_ops};

}  // namespace rillet::ops
