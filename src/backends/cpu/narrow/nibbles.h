// Finding int4 codes that a graph unpacks from bytes.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace rillet::cpu {

/// In row-major order: the low halves of `run` bytes, their high halves, and so on.
struct Nibbles {
  ir::Value bytes;
  int64_t run;
};

/// Null unless the int8 `codes` are such halves with their signs, by whatever masks and shifts.
std::optional<Nibbles> as_nibbles(ir::Value codes);

}  // namespace rillet::cpu
