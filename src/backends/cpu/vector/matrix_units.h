// Products on AMX and on AVX-512 BF16. Both multiply *groups*, of four bytes or two bfloat16, and
// add each group's products to one sum of 32 bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rillet::cpu {

/// The side of one of AMX's tiles, in groups or in sums.
inline constexpr int64_t kTileSide = 16;
inline constexpr int64_t kTileRowBytes = 4 * kTileSide;
/// The most sums of one `GroupProduct`.
inline constexpr int64_t kUnitRows = 2 * kTileSide;
inline constexpr int64_t kUnitColumns = 4 * kTileSide;

/// sums = A B, in steps of `kTileSide` groups along the depth.
struct GroupProduct {
  /// Rows up to a multiple of `kTileSide` are read, and give sums of no meaning.
  const std::byte* a;
  int64_t a_row_stride;
  int64_t a_step_stride;
  int64_t rows;
  /// For each group along the depth, that group of each column.
  const std::byte* b;
  /// The columns, in units of `kTileSide`.
  int64_t vectors;
  int64_t steps;
  /// [kUnitRows, kUnitColumns].
  std::byte* sums;
  /// A quarter as much as a whole panel of B is fetched from here meanwhile.
  const std::byte* ahead;
};

struct MatrixUnit {
  const char* name;
  /// A thread calls these around its products.
  void (*begin)();
  void (*end)();
  void (*multiply)(const GroupProduct& product);
};

enum class UnitOperands : uint8_t {
  bytes,  ///< uint8 by int8, to int32.
  bfloat16,
};

/// The best that may run, or null. One that fails `passes_trial` is never used.
const MatrixUnit* find_matrix_unit(UnitOperands operands);
/// Whether it gives a plain loop's sums for a few small products.
bool passes_trial(const MatrixUnit& unit, UnitOperands operands);
/// If not null, it takes the processor's place. Only tests assign to it.
const MatrixUnit*& modelled_matrix_unit(UnitOperands operands);

}  // namespace rillet::cpu
