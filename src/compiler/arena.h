#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace rillet::compiler {

/// Memory that is needed from the start of one step to the end of another.
struct Lifetime {
  size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
};

struct ArenaLayout {
  /// One for each lifetime, aligned to `kBufferAlignment`.
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

/// Places the blocks so that two which are alive at once never overlap.
ArenaLayout lay_out_arena(std::span<const Lifetime> lifetimes);

}  // namespace rillet::compiler
