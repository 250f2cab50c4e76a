// The hash functions that TensorFlow's ops promise. A trained model depends on their exact values.
#pragma once

#include <cstdint>
#include <string_view>

namespace rillet {

/// FarmHash's Fingerprint64.
uint64_t fingerprint(std::string_view bytes);
/// The fingerprint of a sequence, from that of its start and that of its last part.
uint64_t combine_fingerprints(uint64_t first, uint64_t second);
/// MurmurHash64A, with TensorFlow's seed.
uint64_t murmur_hash(std::string_view bytes);
/// SipHash-2-4.
uint64_t keyed_hash(uint64_t key0, uint64_t key1, std::string_view bytes);

}  // namespace rillet
