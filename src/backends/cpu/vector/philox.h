#pragma once

#include <cstdint>

namespace rillet::cpu {

/// Writes the four words of Philox 4x32-10 for `count` counters, from `counter + first` on.
/// The key has two words and the counter four, low word first.
using PhiloxFunction = void (*)(const uint32_t* key, const uint32_t* counter, int64_t first,
                                int64_t count, uint32_t* bits);
PhiloxFunction find_philox_function();

}  // namespace rillet::cpu
