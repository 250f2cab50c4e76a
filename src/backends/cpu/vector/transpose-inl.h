#if defined(RILLET_CPU_VECTOR_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RILLET_CPU_VECTOR_TRANSPOSE_INL_H_
#undef RILLET_CPU_VECTOR_TRANSPOSE_INL_H_
#else
#define RILLET_CPU_VECTOR_TRANSPOSE_INL_H_
#endif

#include <array>
#include <cstring>

#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

/// Writes four runs of four elements as the columns of four rows, `stride` bytes apart.
template <class T>
HWY_INLINE void transpose_4x4(const std::array<const std::byte*, 4>& from, std::byte* to,
                              int64_t stride) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) == 4) {
    const hn::Full128<T> d;
    const auto a = hn::LoadU(d, as<T>(from[0]));
    const auto b = hn::LoadU(d, as<T>(from[1]));
    const auto c = hn::LoadU(d, as<T>(from[2]));
    const auto e = hn::LoadU(d, as<T>(from[3]));
    const auto even_low = hn::InterleaveLower(d, a, c);
    const auto odd_low = hn::InterleaveLower(d, b, e);
    const auto even_high = hn::InterleaveUpper(d, a, c);
    const auto odd_high = hn::InterleaveUpper(d, b, e);
    hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, as<T>(to));
    hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, as<T>(to + stride));
    hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, as<T>(to + 2 * stride));
    hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, as<T>(to + 3 * stride));
    return;
  }
#endif
  for (int64_t row = 0; row < 4; ++row) {
    RILLET_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      std::memcpy(to + row * stride + i * sizeof(T), from[i] + row * sizeof(T), sizeof(T));
    }
  }
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
