// bytes.h with AVX-512 VNNI, and with AMX for the products.
#include <hwy/base.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/vector/bytes.h"
#include "backends/cpu/vector/matrix_units.h"

#if defined(__x86_64__)
#include <immintrin.h>

HWY_PUSH_ATTRIBUTES("avx2,bmi2,avx512f,avx512vl,avx512bw,avx512dq,avx512vnni")
namespace rillet::cpu::avx512_vnni {
namespace {

constexpr int kLanes = 16;
constexpr int kGroup = 4;
constexpr int kRegisters = 32;
using Staged = uint8_t;
using Words = int32_t __attribute__((vector_size(64)));
using Longs = int64_t __attribute__((vector_size(64)));
using Floats = float __attribute__((vector_size(64)));

constexpr __mmask16 kAllWords = 0xffff;
HWY_INLINE __mmask16 first_lanes(int64_t count) {
  return count >= kLanes ? kAllWords : (1U << count) - 1;
}

HWY_INLINE Words load_weights(const std::byte* from) { return Words(_mm512_loadu_si512(from)); }

// With the intrinsics, g++ 12 copies each sum to another register and back.
HWY_INLINE Words add_group_products(Words sums, Words left, Words weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(weights));
  return sums;
}
HWY_INLINE Words add_tap_products(Words sums, Words left, Words weights) {
  return add_group_products(sums, left, weights);
}

HWY_INLINE Words widen(const std::byte* from, int64_t count) {
  const __m128i bytes = count >= kLanes ? _mm_loadu_si128(reinterpret_cast<const __m128i*>(from))
                                        : _mm_maskz_loadu_epi8(first_lanes(count), from);
  return Words(_mm512_maskz_cvtepu8_epi32(kAllWords, bytes));
}

HWY_INLINE void store_quarters(Words y, std::byte* to, int64_t stride) {
  const auto row = [=](int index) { return reinterpret_cast<__m128i_u*>(to + index * stride); };
  _mm_storeu_si128(row(0), __m128i(__builtin_shufflevector(y, y, 0, 1, 2, 3)));
  // Straight to memory, these take no arithmetic unit. With intrinsics g++ goes through a register.
  asm("vextracti32x4 $1, %1, %0" : "=m"(*row(1)) : "v"(y));
  asm("vextracti32x4 $2, %1, %0" : "=m"(*row(2)) : "v"(y));
  asm("vextracti32x4 $3, %1, %0" : "=m"(*row(3)) : "v"(y));
}

HWY_INLINE void store_narrowed(Words y, std::byte* to, int64_t count) {
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(kAllWords, __m512i(y));
  count >= kLanes ? _mm_storeu_si128(reinterpret_cast<__m128i*>(to), bytes)
                  : _mm_mask_storeu_epi8(to, first_lanes(count), bytes);
}

HWY_INLINE Words rounded(Floats y) { return Words(_mm512_maskz_cvtps_epi32(kAllWords, y)); }

HWY_INLINE Longs multiply_even(Words a, Words b) {
  return Longs(_mm512_maskz_mul_epi32(0xff, __m512i(a), __m512i(b)));
}

/// Undoes the order in which four vectors are packed.
HWY_INLINE Words in_quarters(__m512i packed) {
  const auto fours = Words(packed);
  return __builtin_shufflevector(fours, fours, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11,
                                 15);
}

/// Four vectors as uint8, in the quarters of one.
HWY_INLINE Words saturate_four(Words a, Words b, Words c, Words d) {
  return in_quarters(_mm512_packus_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)),
                                         _mm512_packs_epi32(__m512i(c), __m512i(d))));
}

/// Adds an offset and clamps, while it narrows four vectors to the quarters of one.
class ByteBounds {
 public:
  HWY_INLINE ByteBounds(int32_t offset, int32_t low, int32_t high)
      : above_low_(_mm512_set1_epi16(static_cast<int16_t>(offset - low))),
        span_(_mm512_set1_epi8(static_cast<char>(high - low))),
        low_(_mm512_set1_epi8(static_cast<char>(low))) {}

  HWY_INLINE Words narrow_four(Words a, Words b, Words c, Words d) const {
    const __m512i bytes = _mm512_packus_epi16(
        _mm512_adds_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)), above_low_),
        _mm512_adds_epi16(_mm512_packs_epi32(__m512i(c), __m512i(d)), above_low_));
    return in_quarters(_mm512_add_epi8(_mm512_min_epu8(bytes, span_), low_));
  }

 private:
  __m512i above_low_;
  __m512i span_;
  __m512i low_;
};

/// Only from memory does this take no arithmetic unit.
HWY_INLINE Words odd_lanes(const Words& x) {
  Words odd;
  asm("vmovshdup %1, %0" : "=v"(odd) : "m"(x));
  return odd;
}

HWY_INLINE Words join_high_halves(Words even, Words odd) {
  return Words(_mm512_mask_shuffle_epi32(__m512i(odd), 0x5555, __m512i(even), _MM_PERM_DDBB));
}

/// As a table of 128 pairs, of which an instruction takes 64.
void look_up(const uint8_t* table, const uint8_t* from, uint8_t* to, int64_t count) {
  const __m512i first = _mm512_loadu_si512(table);
  const __m512i second = _mm512_loadu_si512(table + 64);
  const __m512i third = _mm512_loadu_si512(table + 128);
  const __m512i fourth = _mm512_loadu_si512(table + 192);
  for (int64_t i = 0; i < count; i += 32) {
    const __mmask32 some = count - i >= 32 ? ~0U : (1U << (count - i)) - 1;
    const __m256i bytes = _mm256_maskz_loadu_epi8(some, from + i);
    const __m512i index = _mm512_cvtepu8_epi16(bytes);
    const __m512i pair = _mm512_srli_epi16(index, 1);
    const __m512i both = _mm512_mask_blend_epi16(_mm256_movepi8_mask(bytes),
                                                 _mm512_permutex2var_epi16(first, pair, second),
                                                 _mm512_permutex2var_epi16(third, pair, fourth));
    const __m512i found =
        _mm512_mask_srli_epi16(both, _mm512_test_epi16_mask(index, _mm512_set1_epi16(1)), both, 8);
    _mm256_mask_storeu_epi8(to + i, some, _mm512_maskz_cvtepi16_epi8(~0U, found));
  }
}

#include "backends/cpu/vector/bytes-inl.h"

constexpr ByteFunctions kFunctions = functions_named("AVX-512 VNNI");

void multiply_chunk_on_unit(const ChunkProduct& p, Chunk& sums) {
  static_assert(kMostChunkRows == kUnitRows && kPanelWidth == kUnitColumns);
  find_matrix_unit(UnitOperands::bytes)
      ->multiply({p.row(0), p.block.a_stride, kTileRowBytes, p.rows, p.panel, p.vectors,
                  p.block.groups / kTileSide, reinterpret_cast<std::byte*>(sums.data()),
                  p.first_row < 4 * kUnitRows ? p.ahead(p.first_row / kUnitRows) : p.panel});
  for (int64_t row = 0; row < p.rows; ++row) {
    for (int v = 0; v < p.vectors; ++v) sums[row][v] = plus(sums[row][v], p.initial[v]);
  }
}

void multiply_on_unit(const ByteBlock& block) {
  // A tile takes as long for one row as for all.
  if (block.rows < 4) return kFunctions.multiply(block);
  const MatrixUnit& unit = *find_matrix_unit(UnitOperands::bytes);
  unit.begin();
  multiply<multiply_chunk_on_unit, kUnitRows>(block);
  unit.end();
}

constexpr ByteFunctions with_amx(ByteFunctions functions) {
  functions.name = "AMX";
  functions.depth_unit = kTileRowBytes;
  functions.row_unit = kTileSide;
  functions.multiply = multiply_on_unit;
  return functions;
}

constexpr ByteFunctions kAmxFunctions = with_amx(kFunctions);

}  // namespace
}  // namespace rillet::cpu::avx512_vnni
HWY_POP_ATTRIBUTES

const rillet::cpu::ByteFunctions* rillet::cpu::avx512_vnni_byte_functions() {
  return &avx512_vnni::kFunctions;
}
const rillet::cpu::ByteFunctions* rillet::cpu::amx_byte_functions() {
  return &avx512_vnni::kAmxFunctions;
}
#else
const rillet::cpu::ByteFunctions* rillet::cpu::amx_byte_functions() { return nullptr; }
const rillet::cpu::ByteFunctions* rillet::cpu::avx512_vnni_byte_functions() { return nullptr; }
#endif
