// The operands of a float32 contraction, rounded to bfloat16 for a `MatrixUnit`. In each step of
// the depth, elements i and i + `kTileSide` make a group.
#pragma once

#include "backends/cpu/matrices.h"
#include "backends/cpu/sizes.h"
#include "backends/cpu/vector/gemm.h"
#include "backends/cpu/vector/matrix_units.h"

namespace rillet::cpu {

inline constexpr int64_t kStepDepth = 2 * kTileSide;

/// Whether these are bfloat16 that were widened, so that rounding loses nothing.
bool holds_bfloat16(ir::Value x);

/// Where `pack_rounded` puts a matrix: in panels of `kUnitColumns`, but for a narrower last one.
struct RoundedLayout {
  int64_t columns;
  int64_t depth;

  int64_t column_bytes() const { return 2 * round_up(depth, kStepDepth); }
  int64_t matrix_bytes() const { return round_up(columns, kTileSide) * column_bytes(); }
  int64_t width_at(int64_t column) const {
    return std::min(kUnitColumns, round_up(columns - column, kTileSide));
  }
  /// Of a panel's step.
  int64_t offset(int64_t column, int64_t k) const {
    return column * column_bytes() + 2 * k * width_at(column);
  }

  /// Some of the rows that `round_rows` gave for this `stretch` of the depth, by one panel.
  GroupProduct product(const std::byte* rounded_rows, int64_t first_row, int64_t rows,
                       const std::byte* matrix, int64_t column, Range stretch, float* sums) const;
};

ir::Value pack_rounded(Matrices right);

/// Writes [rows / kUnitRows, steps, kUnitRows, kTileSide] groups. The depth is filled up with
/// zeros.
void round_rows(const GemmFunctions& functions, const IndexedMatrix& from, int64_t rows,
                int64_t depth, std::byte* to);

}  // namespace rillet::cpu
