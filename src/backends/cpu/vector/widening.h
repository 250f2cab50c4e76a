// The inner loops of float32 products whose weights stay narrow in memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rillet::cpu {

/// Two int4 share a byte: that of an even k has the low half, and the next the high one.
enum class Codes : uint8_t { int4, int8, float16, bfloat16 };

/// Numbers for the weights of a panel: those of k are in row `rows[k]` of the table.
struct PanelTable {
  const float* table = nullptr;
  const int32_t* rows = nullptr;
};

/// A stretch of a panel of `GemmFunctions::panel_width` columns. A weight is (code - zero) * scale.
struct NarrowPanel {
  const std::byte* codes;
  PanelTable scales;
  /// Only with scales.
  PanelTable zeros;
  /// The first is even.
  int64_t first_k;
  int64_t end_k;
};

/// Up to this many rows use each weight straight from the register in which it is widened.
inline constexpr int64_t kFewRows = 4;

struct WideningFunctions {
  /// Writes a row of float32 for each k.
  void (*widen)(const NarrowPanel& panel, float* to);
  /// Each of `rows` is dense along the depth, and gives one row of the panel's width.
  void (*multiply)(const NarrowPanel& panel, const float* const* rows, int64_t count, float* to);
};

/// Null where there are no vectors.
WideningFunctions find_widening_functions(Codes codes, bool has_scales, bool has_zeros);

}  // namespace rillet::cpu
