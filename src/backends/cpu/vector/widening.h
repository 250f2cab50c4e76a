// The inner loops of float32 products whose operands are narrow in memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rillet::cpu {

/// Two int4 share a byte: that of an even k has the low half, and the next the high one.
enum class Codes : uint8_t { int4, int8, float16, bfloat16 };

/// Which numbers the codes have beside them.
enum class Tables : uint8_t {
  none,
  scales,
  centred,       ///< Scales and zeros.
  half_centred,  ///< The same in float16, whose products are exact in float32.
};

/// Numbers for the weights of a panel: those of k are in row `rows[k]` of the table. If `group` is
/// positive, that is row k / group.
struct PanelTable {
  const std::byte* table = nullptr;
  const int32_t* rows = nullptr;
  int64_t group = 0;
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
WideningFunctions find_widening_functions(Codes codes, Tables tables);

/// Rounds rows of `2 * half` numbers to bfloat16, and pairs those of a row's first half with those
/// of its second. `half` is a multiple of 16.
void round_halves(const float* from, int64_t rows, int64_t half, std::byte* to);

}  // namespace rillet::cpu
