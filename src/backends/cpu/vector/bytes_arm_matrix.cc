// bytes.h with Arm's matrix instructions, which multiply two rows by two columns.
#include <hwy/base.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "backends/cpu/vector/bytes.h"

#if defined(__aarch64__)
HWY_PUSH_ATTRIBUTES("arch=armv8.2-a+dotprod+i8mm")
namespace rillet::cpu::arm_matrix {
namespace {

#include "backends/cpu/vector/bytes_plain-inl.h"

constexpr int kGroup = 8;
constexpr int kRegisters = 32;
using Staged = int8_t;

HWY_INLINE Words load_weights(const std::byte* from) {
  Words weights;
  std::memcpy(&weights, from, sizeof(weights));
  return weights;
}

/// The first two sums are those of the first row.
HWY_INLINE Words add_group_products(Words sums, Words two_rows, Words two_columns) {
  asm("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(two_rows), "w"(two_columns));
  return sums;
}
HWY_INLINE Words add_tap_products(Words sums, Words left, Words weights) {
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(left), "w"(weights));
  return sums;
}

#include "backends/cpu/vector/bytes-inl.h"

struct PairTile {
  static constexpr int kLeastRows = 2;

  template <int kRows, int kVectors>
  static HWY_NOINLINE void multiply(const std::byte* a, int64_t stride, const std::byte* b,
                                    int64_t groups, const std::byte* ahead, const ChunkRow& initial,
                                    ChunkRow* to) {
    constexpr int kPairs = kRows / 2;
    // NOLINTBEGIN(modernize-avoid-c-arrays): they stay in registers.
    Words sums[kPairs][2 * kVectors] = {};
    Words left[kPairs];
    // NOLINTEND(modernize-avoid-c-arrays)
    for (int64_t group = 0; group < groups; ++group, a += kGroup) {
      __builtin_prefetch(ahead + group * (kPanelWidth * kGroup / 4), 0, 2);
#pragma GCC unroll 4
      for (int i = 0; i < kPairs; ++i)
        left[i] = Words(
            Longs{load<int64_t>(a + 2 * i * stride), load<int64_t>(a + (2 * i + 1) * stride)});
#pragma GCC unroll 8
      for (int v = 0; v < 2 * kVectors; ++v, b += 2 * kGroup) {
        const Words weights = load_weights(b);
#pragma GCC unroll 4
        for (int i = 0; i < kPairs; ++i)
          sums[i][v] = add_group_products(sums[i][v], left[i], weights);
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        to[row][v] = plus(initial[v], Words(Longs{Longs(sums[row / 2][2 * v])[row % 2],
                                                  Longs(sums[row / 2][2 * v + 1])[row % 2]}));
    }
  }
};

constexpr ByteFunctions kFunctions = functions_named<PairTile>("Arm matrix");

}  // namespace
}  // namespace rillet::cpu::arm_matrix
HWY_POP_ATTRIBUTES

const rillet::cpu::ByteFunctions* rillet::cpu::arm_matrix_byte_functions() {
  return &arm_matrix::kFunctions;
}
#else
const rillet::cpu::ByteFunctions* rillet::cpu::arm_matrix_byte_functions() { return nullptr; }
#endif
