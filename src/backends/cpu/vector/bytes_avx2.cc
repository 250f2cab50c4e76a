// bytes.h with AVX2. Products are taken in 16 bits, since `vpmaddubsw` saturates.
#include <hwy/base.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/vector/bytes.h"

#if defined(__x86_64__)
#include <immintrin.h>

HWY_PUSH_ATTRIBUTES("avx2,bmi2")
namespace rillet::cpu::avx2 {
namespace {

#include "backends/cpu/vector/bytes_avx2-inl.h"

constexpr int kGroup = 2;
using Staged = uint16_t;

HWY_INLINE Words load_weights(const std::byte* from) {
  return Words(_mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}

HWY_INLINE Words add_group_products(Words sums, Words left, Words weights) {
  // With an intrinsic, g++ takes all the products first, and runs out of registers.
  asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(__m256i(left), __m256i(weights))));
  return sums;
}
HWY_INLINE Words add_tap_products(Words sums, Words left, Words weights) {
  return add_group_products(sums, left, weights);
}

#include "backends/cpu/vector/bytes-inl.h"

constexpr ByteFunctions kFunctions = functions_named("AVX2");

}  // namespace
}  // namespace rillet::cpu::avx2
HWY_POP_ATTRIBUTES

const rillet::cpu::ByteFunctions* rillet::cpu::avx2_byte_functions() { return &avx2::kFunctions; }
#else
const rillet::cpu::ByteFunctions* rillet::cpu::avx2_byte_functions() { return nullptr; }
#endif
