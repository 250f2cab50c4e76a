#pragma once

#include <cstdint>

namespace rillet {

/// Calls `body(i)` for each i in [0, count), in a form that compilers vectorise at -O2. No call may
/// depend on an earlier one.
template <class Body>
[[gnu::always_inline]] inline void vector_loop(int64_t count, const Body& body) {
  constexpr int64_t kBlock = 32;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < kBlock; ++i) body(done + i);
  }
  for (; done < count; ++done) body(done);
}

}  // namespace rillet
