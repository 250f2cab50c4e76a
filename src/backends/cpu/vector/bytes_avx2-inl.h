// What bytes-inl.h needs on vectors of 256 bits, apart from the products.

constexpr int kLanes = 8;
constexpr int kRegisters = 16;
using Words = int32_t __attribute__((vector_size(32)));
using Longs = int64_t __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));

HWY_INLINE Words widen(const std::byte* from, int64_t count) {
  int64_t eight = 0;
  count >= kLanes ? std::memcpy(&eight, from, kLanes) : std::memcpy(&eight, from, count);
  return Words(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(eight)));
}

HWY_INLINE void store_quarters(Words y, std::byte* to, int64_t stride) {
#pragma GCC unroll 4
  for (int row = 0; row < 4; ++row) {
    const int64_t eight = Longs(y)[row];
    std::memcpy(to + row * stride, &eight, kLanes);
  }
}

HWY_INLINE void store_narrowed(Words y, std::byte* to, int64_t count) {
  const __m256i fours = _mm256_shuffle_epi8(__m256i(y), _mm256_set1_epi32(0x0c080400));
  const int64_t eight = _mm_cvtsi128_si64(
      _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1)));
  count >= kLanes ? std::memcpy(to, &eight, kLanes) : std::memcpy(to, &eight, count);
}

HWY_INLINE Words rounded(Floats y) { return Words(_mm256_cvtps_epi32(y)); }

HWY_INLINE Longs multiply_even(Words a, Words b) {
  return Longs(_mm256_mul_epi32(__m256i(a), __m256i(b)));
}

/// Undoes the order in which four vectors are packed.
HWY_INLINE Words in_quarters(__m256i packed) {
  const auto fours = Words(packed);
  return __builtin_shufflevector(fours, fours, 0, 4, 1, 5, 2, 6, 3, 7);
}

/// Four vectors as uint8, in the quarters of one.
HWY_INLINE Words saturate_four(Words a, Words b, Words c, Words d) {
  return in_quarters(_mm256_packus_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)),
                                         _mm256_packs_epi32(__m256i(c), __m256i(d))));
}

/// Adds an offset and clamps, while it narrows four vectors to the quarters of one.
class ByteBounds {
 public:
  HWY_INLINE ByteBounds(int32_t offset, int32_t low, int32_t high)
      : above_low_(_mm256_set1_epi16(static_cast<int16_t>(offset - low))),
        span_(_mm256_set1_epi8(static_cast<char>(high - low))),
        low_(_mm256_set1_epi8(static_cast<char>(low))) {}

  HWY_INLINE Words narrow_four(Words a, Words b, Words c, Words d) const {
    const __m256i bytes = _mm256_packus_epi16(
        _mm256_adds_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)), above_low_),
        _mm256_adds_epi16(_mm256_packs_epi32(__m256i(c), __m256i(d)), above_low_));
    return in_quarters(_mm256_add_epi8(_mm256_min_epu8(bytes, span_), low_));
  }

 private:
  __m256i above_low_;
  __m256i span_;
  __m256i low_;
};

/// Only from memory does this take no arithmetic unit.
HWY_INLINE Words odd_lanes(const Words& x) {
  Words odd;
  asm("vmovshdup %1, %0" : "=x"(odd) : "m"(x));
  return odd;
}

HWY_INLINE Words join_high_halves(Words even, Words odd) {
  return Words(_mm256_blend_epi32(_mm256_shuffle_epi32(__m256i(even), 0xf5), __m256i(odd), 0xaa));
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
