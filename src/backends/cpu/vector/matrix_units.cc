#include "backends/cpu/vector/matrix_units.h"

#include <hwy/base.h>

#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "backends/cpu/instruction_sets.h"

#if defined(__x86_64__)
HWY_PUSH_ATTRIBUTES("avx2,avx512f,avx512vl,avx512bw,avx512bf16")
namespace rillet::cpu::x86 {
namespace {

#include "backends/cpu/vector/matrix_units-inl.h"

// In assembly, because g++ 12's intrinsics do not tell the compiler which memory they use.
template <UnitOperands kOperands>
struct Amx {
  template <int kTile>
  static HWY_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  static HWY_INLINE void load(const std::byte* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kTile>
  static HWY_INLINE void store(std::byte* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }
  template <int kSums, int kA, int kB>
  static HWY_INLINE void add_products() {
    if constexpr (kOperands == UnitOperands::bytes) {
      asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
    } else {
      asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kA), "i"(kB));
    }
  }
};

struct alignas(64) TileConfiguration {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved = {};
  std::array<uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
};
static_assert(sizeof(TileConfiguration) == 64);

// Another library may use the same thread, so no configuration is taken to last.
void configure_tiles() {
  static constexpr TileConfiguration kWholeTiles;
  asm volatile("ldtilecfg %0" : : "m"(kWholeTiles));
}
void release_tiles() { asm volatile("tilerelease"); }

struct Avx512Bfloat16 {
  using Vector = float __attribute__((vector_size(64)));
  using Groups = uint32_t __attribute__((vector_size(64)));

  static HWY_INLINE Vector load(const std::byte* from) {
    Vector groups;
    std::memcpy(&groups, from, sizeof(groups));
    return groups;
  }
  static HWY_INLINE Vector splat(const std::byte* from) {
    uint32_t group = 0;
    std::memcpy(&group, from, sizeof(group));
    return Vector(Groups{} + group);
  }
  static HWY_INLINE void store(Vector sums, std::byte* to) { std::memcpy(to, &sums, sizeof(sums)); }
  static HWY_INLINE Vector add_products(Vector sums, Vector a, Vector b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
  }
};

void do_nothing() {}

constexpr MatrixUnit kAmxBytes = {"AMX", configure_tiles, release_tiles,
                                  multiply_by_tiles<Amx<UnitOperands::bytes>>};
constexpr MatrixUnit kAmxBfloat16 = {"AMX", configure_tiles, release_tiles,
                                     multiply_by_tiles<Amx<UnitOperands::bfloat16>>};
constexpr MatrixUnit kAvx512Bfloat16 = {"AVX-512 BF16", do_nothing, do_nothing,
                                        multiply_by_vectors<Avx512Bfloat16>};

}  // namespace
}  // namespace rillet::cpu::x86
HWY_POP_ATTRIBUTES
#endif

namespace rillet::cpu {
namespace {

/// Groups of whole numbers, whose sums are exact in any order.
class TrialOperand {
 public:
  TrialOperand(UnitOperands operands, int64_t groups, int least)
      : per_group_(operands == UnitOperands::bytes ? 4 : 2), groups_(groups) {
    for (int64_t i = 0; i < groups * per_group_; ++i) {
      const auto number = static_cast<int>(least + (i * i / 7 + 37 * i) % 256);
      const uint32_t bits = per_group_ == 4 ? static_cast<uint8_t>(number)
                                            : std::bit_cast<uint32_t>(float(number)) >> 16U;
      groups_[i / per_group_] |= bits << (i % per_group_ * 32 / per_group_);
      numbers_.push_back(number);
    }
  }

  const std::byte* data() const { return reinterpret_cast<const std::byte*>(groups_.data()); }

  int32_t product(int64_t group, const TrialOperand& other, int64_t other_group) const {
    int32_t sum = 0;
    for (int64_t i = 0; i < per_group_; ++i)
      sum += numbers_[group * per_group_ + i] * other.numbers_[other_group * per_group_ + i];
    return sum;
  }

 private:
  int64_t per_group_;
  std::vector<uint32_t> groups_;
  std::vector<int> numbers_;
};

bool multiplies_exactly(const MatrixUnit& unit, UnitOperands operands, int64_t rows,
                        int64_t vectors) {
  constexpr int64_t kSteps = 2;
  constexpr int64_t kGroups = kSteps * kTileSide;
  const int64_t columns = vectors * kTileSide;
  const TrialOperand a(operands, kUnitRows * kGroups, 0);
  const TrialOperand b(operands, kGroups * columns, -128);
  std::vector<int32_t> sums(kUnitRows * kUnitColumns);
  unit.begin();
  unit.multiply({a.data(), 4 * kGroups, kTileRowBytes, rows, b.data(), vectors, kSteps,
                 reinterpret_cast<std::byte*>(sums.data()), b.data()});
  unit.end();
  for (int64_t i = 0; i < rows * columns; ++i) {
    int32_t sum = 0;
    for (int64_t group = 0; group < kGroups; ++group)
      sum += a.product(i / columns * kGroups + group, b, group * columns + i % columns);
    if (operands == UnitOperands::bfloat16) sum = std::bit_cast<int32_t>(static_cast<float>(sum));
    if (sums[i / columns * kUnitColumns + i % columns] != sum) return false;
  }
  return true;
}

#if defined(__x86_64__)
template <const MatrixUnit& kUnit>
const MatrixUnit* tried(UnitOperands operands) {
  static const bool passes = passes_trial(kUnit, operands);
  return passes ? &kUnit : nullptr;
}
#endif

}  // namespace

bool passes_trial(const MatrixUnit& unit, UnitOperands operands) {
  return multiplies_exactly(unit, operands, 29, 3) && multiplies_exactly(unit, operands, 3, 3);
}

const MatrixUnit*& modelled_matrix_unit(UnitOperands operands) {
  static std::array<const MatrixUnit*, 2> models = {};
  return models[static_cast<size_t>(operands)];
}

const MatrixUnit* find_matrix_unit(UnitOperands operands) {
  if (const MatrixUnit* model = modelled_matrix_unit(operands)) return model;
#if defined(__x86_64__)
  const bool of_bytes = operands == UnitOperands::bytes;
  if (has_extension(IsaExtension::amx))
    return of_bytes ? tried<x86::kAmxBytes>(operands) : tried<x86::kAmxBfloat16>(operands);
  if (!of_bytes && has_extension(IsaExtension::avx512_bfloat16))
    return tried<x86::kAvx512Bfloat16>(operands);
#endif
  return nullptr;
}

}  // namespace rillet::cpu
