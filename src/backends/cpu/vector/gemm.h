// The inner loops of every matrix product and convolution. Strides and offsets are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/vector/finish.h"
#include "rillet/dtype.h"

namespace rillet::cpu {

/// The rows of C that the kernel holds in registers.
inline constexpr int64_t kTileRows = 6;

/// A matrix whose element (line, k) is at `data + lines[line] + depth[k]`. Two tables of offsets
/// describe a transposed matrix as well as the windows of a convolution.
struct IndexedMatrix {
  const std::byte* data;
  const int64_t* lines;
  const int64_t* depth;
};

/// C = A B, for a block that fits the cache.
struct BlockProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  IndexedMatrix a;
  /// Panels of `GemmFunctions::panel_width` columns, with rows of whole vectors.
  const std::byte* b;
  int64_t b_row_stride;
  int64_t b_panel_stride;
  std::byte* c;
  int64_t c_row_stride;
  /// Whether C holds earlier parts of the sums, which are added before the finish.
  bool accumulates = false;
  Finish finish = {};
  /// The bytes from B to the block that comes next, which is fetched meanwhile, or 0.
  int64_t next_b = 0;
};

/// Copies a matrix into panels of `width` lines, with one row of a panel for each k.
/// The last panel is filled up with zeros.
struct Packing {
  IndexedMatrix from;
  int64_t lines;
  int64_t depth;
  int64_t width;
  std::byte* to;
  int64_t panel_stride;
};

/// Sums that were computed elsewhere, on their way to C as in a `BlockProduct`.
struct WaitingSums {
  const std::byte* sums;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
  std::byte* c;
  int64_t c_row_stride;
  bool accumulates;
  Finish finish;
};

struct GemmFunctions {
  int64_t lanes;
  /// The columns of C that the kernel holds in registers.
  int64_t panel_width;
  void (*multiply)(const BlockProduct& product);
  void (*pack)(const Packing& packing);
  void (*store)(const WaitingSums& sums);
};

/// For float32, float64, int32 or int64. Integers take no `finish`.
GemmFunctions find_gemm_functions(DType dtype);

}  // namespace rillet::cpu
