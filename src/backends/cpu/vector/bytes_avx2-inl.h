// What bytes-inl.h needs on vectors of 256 bits, apart from the products.

constexpr int kLanes = 8;
constexpr int kRegisters = 16;
using Words = int32_t __attribute__((vector_size(32)));
using Longs = int64_t __attribute__((vector_size(32)));

template <bool kSigned>
HWY_INLINE Words widen(const std::byte* from, int64_t count) {
  int64_t eight = 0;
  count >= kLanes ? std::memcpy(&eight, from, kLanes) : std::memcpy(&eight, from, count);
  const __m128i bytes = _mm_cvtsi64_si128(eight);
  return Words(kSigned ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
}

HWY_INLINE void store_narrowed(Words y, std::byte* to, int64_t count) {
  const __m256i fours = _mm256_shuffle_epi8(__m256i(y), _mm256_set1_epi32(0x0c080400));
  const int64_t eight = _mm_cvtsi128_si64(
      _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1)));
  count >= kLanes ? std::memcpy(to, &eight, kLanes) : std::memcpy(to, &eight, count);
}

HWY_INLINE Longs multiply_even(Words a, Words b) {
  return Longs(_mm256_mul_epi32(__m256i(a), __m256i(b)));
}

HWY_INLINE Words join_low_halves(Words even, Words odd) {
  return Words(_mm256_blend_epi32(__m256i(even), _mm256_slli_epi64(__m256i(odd), 32), 0xaa));
}

/// A shuffle takes 16 entries, and gives 0 for an index whose first bit is set.
void look_up(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count) {
  int64_t i = 0;
  for (; i + 32 <= count; i += 32) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + i));
    __m256i found = _mm256_setzero_si256();
#pragma GCC unroll 16
    for (int first = 0; first < 256; first += 16) {
      const __m256i entries = _mm256_broadcastsi128_si256(
          _mm_loadu_si128(reinterpret_cast<const __m128i*>(table + first)));
      const __m256i index = _mm256_adds_epu8(bytes ^ _mm256_set1_epi8(static_cast<char>(first)),
                                             _mm256_set1_epi8(0x70));
      found |= _mm256_shuffle_epi8(entries, index);
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i), found);
  }
  for (; i < count; ++i) to[i] = table[from[i]];
}
