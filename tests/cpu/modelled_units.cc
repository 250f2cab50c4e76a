#include "cpu/modelled_units.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace rillet::cpu::testing {
namespace modelled {
namespace {

#include "backends/cpu/vector/matrix_units-inl.h"

using Groups = std::array<uint32_t, kTileSide>;

template <UnitOperands kOperands>
uint32_t add_group(uint32_t sum, uint32_t a, uint32_t b) {
  if constexpr (kOperands == UnitOperands::bytes) {
    for (unsigned shift = 0; shift < 32; shift += 8)
      sum += static_cast<uint8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
    return sum;
  }
  const auto number = [](uint32_t bits) { return std::bit_cast<float>(bits & 0xffff0000U); };
  const float first = std::fma(number(a), number(b), std::bit_cast<float>(sum));
  return std::bit_cast<uint32_t>(std::fma(number(a << 16U), number(b << 16U), first));
}

thread_local std::array<std::array<Groups, kTileSide>, 8> tiles;
thread_local bool is_configured = false;

template <UnitOperands kOperands>
struct Amx {
  template <int kTile>
  static void zero() {
    EXPECT_TRUE(is_configured) << "the processor would trap";
    tiles[kTile] = {};
  }
  template <int kTile>
  static void load(const std::byte* from, int64_t stride) {
    for (int64_t row = 0; row < kTileSide; ++row)
      std::memcpy(tiles[kTile][row].data(), from + row * stride, kTileRowBytes);
  }
  template <int kTile>
  static void store(std::byte* to, int64_t stride) {
    for (int64_t row = 0; row < kTileSide; ++row)
      std::memcpy(to + row * stride, tiles[kTile][row].data(), kTileRowBytes);
  }
  template <int kSums, int kA, int kB>
  static void add_products() {
    static_assert(kSums != kA && kSums != kB && kA != kB, "the processor would trap");
    for (int64_t m = 0; m < kTileSide; ++m) {
      for (int64_t k = 0; k < kTileSide; ++k) {
        for (int64_t n = 0; n < kTileSide; ++n)
          tiles[kSums][m][n] =
              add_group<kOperands>(tiles[kSums][m][n], tiles[kA][m][k], tiles[kB][k][n]);
      }
    }
  }
};

struct Avx512Bfloat16 {
  using Vector = Groups;

  static Vector load(const std::byte* from) {
    Vector groups;
    std::memcpy(groups.data(), from, sizeof(groups));
    return groups;
  }
  static Vector splat(const std::byte* from) {
    Vector groups;
    for (uint32_t& group : groups) std::memcpy(&group, from, sizeof(group));
    return groups;
  }
  static void store(const Vector& sums, std::byte* to) {
    std::memcpy(to, sums.data(), sizeof(sums));
  }
  static Vector add_products(Vector sums, const Vector& a, const Vector& b) {
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = add_group<UnitOperands::bfloat16>(sums[i], a[i], b[i]);
    return sums;
  }
};

void configure() { is_configured = true; }
void release() { is_configured = false; }

constexpr MatrixUnit kAmxBytes = {"AMX", configure, release,
                                  multiply_by_tiles<Amx<UnitOperands::bytes>>};
constexpr MatrixUnit kAmxBfloat16 = {"AMX", configure, release,
                                     multiply_by_tiles<Amx<UnitOperands::bfloat16>>};
constexpr MatrixUnit kAvx512Bfloat16 = {"AVX-512 BF16", configure, release,
                                        multiply_by_vectors<Avx512Bfloat16>};

}  // namespace
}  // namespace modelled

std::vector<const MatrixUnit*> modelled_units(UnitOperands operands) {
  if (operands == UnitOperands::bytes) return {&modelled::kAmxBytes};
  return {&modelled::kAmxBfloat16, &modelled::kAvx512Bfloat16};
}

}  // namespace rillet::cpu::testing
