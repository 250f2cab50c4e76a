#include "core/fingerprints.h"

#include <farmhash.h>

#include <array>
#include <bit>

namespace rillet {
namespace {

constexpr uint64_t kMurmurFactor = 0xC6A4A7935BD1E995;

uint64_t shift_mix(uint64_t word) { return word ^ (word >> 47U); }

uint64_t murmur_absorb(uint64_t state, uint64_t word) {
  return (state ^ (shift_mix(word * kMurmurFactor) * kMurmurFactor)) * kMurmurFactor;
}

uint64_t murmur_finish(uint64_t state) { return shift_mix(shift_mix(state) * kMurmurFactor); }

/// The first eight bytes, or as many as there are, as a little-endian number.
uint64_t first_word(std::string_view bytes) {
  uint64_t word = 0;
  for (size_t i = 0; i < 8 && i < bytes.size(); ++i) {
    word |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  }
  return word;
}

void sip_rounds(std::array<uint64_t, 4>& v, int count) {
  for (; count > 0; --count) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = std::rotl(v[1], 13) ^ v[0];
    v[3] = std::rotl(v[3], 16) ^ v[2];
    v[0] = std::rotl(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = std::rotl(v[1], 17) ^ v[2];
    v[3] = std::rotl(v[3], 21) ^ v[0];
    v[2] = std::rotl(v[2], 32);
  }
}

}  // namespace

uint64_t fingerprint(std::string_view bytes) {
  return util::Fingerprint64(bytes.data(), bytes.size());
}

uint64_t combine_fingerprints(uint64_t first, uint64_t second) {
  return murmur_finish(murmur_absorb(first ^ kMurmurFactor, second));
}

uint64_t murmur_hash(std::string_view bytes) {
  uint64_t state = 0xDECAFCAFFE ^ (bytes.size() * kMurmurFactor);
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) state = murmur_absorb(state, first_word(bytes));
  if (!bytes.empty()) state = (state ^ first_word(bytes)) * kMurmurFactor;
  return murmur_finish(state);
}

uint64_t keyed_hash(uint64_t key0, uint64_t key1, std::string_view bytes) {
  std::array<uint64_t, 4> v = {key0 ^ 0x736F6D6570736575, key1 ^ 0x646F72616E646F6D,
                               key0 ^ 0x6C7967656E657261, key1 ^ 0x7465646279746573};
  const auto absorb = [&](uint64_t word) {
    v[3] ^= word;
    sip_rounds(v, 2);
    v[0] ^= word;
  };
  const uint64_t length = bytes.size();
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) absorb(first_word(bytes));
  absorb(first_word(bytes) | length << 56U);
  v[2] ^= 0xFFU;
  sip_rounds(v, 4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

}  // namespace rillet
