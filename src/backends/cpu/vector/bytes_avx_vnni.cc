// bytes.h with AVX-VNNI, for processors that have it without AVX-512.
#include <hwy/base.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/vector/bytes.h"

#if defined(__x86_64__)
#include <immintrin.h>

HWY_PUSH_ATTRIBUTES("avx2,bmi2,avxvnni")
namespace rillet::cpu::avx_vnni {
namespace {

#include "backends/cpu/vector/bytes_avx2-inl.h"

constexpr int kGroup = 4;
using Staged = uint8_t;

HWY_INLINE Words load_weights(const std::byte* from) {
  return Words(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

HWY_INLINE Words add_group_products(Words sums, Words left, Words weights) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(weights));
  return sums;
}
HWY_INLINE Words add_tap_products(Words sums, Words left, Words weights) {
  return add_group_products(sums, left, weights);
}

#include "backends/cpu/vector/bytes-inl.h"

constexpr ByteFunctions kFunctions = functions_named("AVX-VNNI");

}  // namespace
}  // namespace rillet::cpu::avx_vnni
HWY_POP_ATTRIBUTES

const rillet::cpu::ByteFunctions* rillet::cpu::avx_vnni_byte_functions() {
  return &avx_vnni::kFunctions;
}
#else
const rillet::cpu::ByteFunctions* rillet::cpu::avx_vnni_byte_functions() { return nullptr; }
#endif
