// The weights of a float32 dot that are stored in fewer bits, and so stay in memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/routine.h"
#include "backends/cpu/vector/widening.h"

namespace rillet::cpu {

/// How a contraction reads such weights, from its operands after the first.
struct NarrowLayout {
  struct Table {
    /// Of a panel's part, or 0 if there is no table.
    int64_t bytes = 0;
    int64_t group = 0;
  };

  WideningFunctions functions;
  Codes codes;
  int64_t panel_bytes;
  Tables tables;
  Table scales;
  Table zeros;

  NarrowPanel panel(const KernelArguments& arguments, int64_t index, Range depth) const;
  /// Such as "int8".
  const char* name() const;
  std::string describe() const;
};

struct NarrowWeights {
  NarrowLayout layout;
  /// The packed codes, and then a packed table and its rows for the scales and for the zeros.
  std::vector<ir::Value> operands;
};

/// Null unless `b` is one large and stable matrix of (code - zero) * scale, or of less than that.
std::optional<NarrowWeights> as_narrow_weights(ir::Value b, bool depth_is_last);

}  // namespace rillet::cpu
