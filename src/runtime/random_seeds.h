// Where random ops get their seeds, and the bits of those that have none.
#pragma once

#include <initializer_list>
#include <optional>

#include "core/check.h"

namespace rillet {

struct Seeds {
  int64_t seed = 0;  // Two zeros mean none.
  int64_t seed2 = 0;
  /// The pair will not come up again, so the op needs no state.
  bool single_use = false;
};

/// Sets or removes the global seed, and starts all that follows from it afresh.
void reset_seeds(std::optional<int64_t> global);
/// How often that has been done. As this attribute, it tells an eager op from its earlier equals.
int64_t seed_epoch();
inline constexpr const char* kSeedEpochAttr = "_epoch";

/// An op's two seeds from the global one and its own, by TensorFlow's rules.
Seeds next_seeds(std::optional<int64_t> own);

/// The next word of the process's sequence, or of the element that this thread is computing. It
/// neither locks nor allocates.
uint64_t fresh_bits();
/// The element's next word for an op that has a seed.
uint64_t element_bits(uint64_t seed);
/// Tells a new reader of a dataset from the earlier ones, so that its elements draw differently.
uint64_t next_reader_seed();

/// While it lives, this thread's draws depend on `place` and the seeds alone, and move no stream
/// on. So a dataset's element is the same whenever, and on whichever thread, it is computed.
class ElementScope {
 public:
  explicit ElementScope(std::initializer_list<uint64_t> place);
  ElementScope(const ElementScope&) = delete;
  ElementScope& operator=(const ElementScope&) = delete;
  ~ElementScope();

 private:
  friend uint64_t element_bits(uint64_t seed);

  ElementScope* outer_;
  uint64_t place_ = 0;
  uint64_t draws_ = 0;
};
bool is_in_element();

/// The global seed, and how far each sequence has come.
Ints save_seeds();
void restore_seeds(const Ints& words);

}  // namespace rillet
