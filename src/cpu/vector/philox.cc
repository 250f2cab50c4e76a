// Plain loops over a group of counters, which the compiler vectorises for each instruction set.
#include "cpu/vector/philox.h"

#include <algorithm>
#include <array>

#include "cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/philox.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGroup = 32;
/// Word w of counter i is at [w][i].
using Group = std::array<std::array<uint32_t, kGroup>, 4>;

void encrypt(const uint32_t* key, Group& x) {
  for (uint32_t round = 0; round < 10; ++round) {
    const uint32_t first_key = key[0] + round * 0x9E3779B9U;
    const uint32_t second_key = key[1] + round * 0xBB67AE85U;
    for (int64_t i = 0; i < kGroup; ++i) {
      constexpr uint32_t kFirstFactor = 0xD2511F53U;
      constexpr uint32_t kSecondFactor = 0xCD9E8D57U;
      const uint32_t first = x[0][i];
      const uint32_t second = x[2][i];
      x[0][i] =
          static_cast<uint32_t>(uint64_t{second} * kSecondFactor >> 32U) ^ x[1][i] ^ first_key;
      x[2][i] = static_cast<uint32_t>(uint64_t{first} * kFirstFactor >> 32U) ^ x[3][i] ^ second_key;
      x[1][i] = second * kSecondFactor;
      x[3][i] = first * kFirstFactor;
    }
  }
}

void philox(const uint32_t* key, const uint32_t* counter, int64_t first, int64_t count,
            uint32_t* bits) {
  const uint64_t base = uint64_t{counter[1]} << 32U | counter[0];
  const uint64_t upper = uint64_t{counter[3]} << 32U | counter[2];
  for (int64_t done = 0; done < count; done += kGroup) {
    Group x;
    for (int64_t i = 0; i < kGroup; ++i) {
      const uint64_t low = base + first + done + i;
      const uint64_t high = upper + (low < base ? 1 : 0);
      x[0][i] = static_cast<uint32_t>(low);
      x[1][i] = static_cast<uint32_t>(low >> 32U);
      x[2][i] = static_cast<uint32_t>(high);
      x[3][i] = static_cast<uint32_t>(high >> 32U);
    }
    encrypt(key, x);
    for (int64_t i = 0; i < std::min(kGroup, count - done); ++i) {
#pragma GCC unroll 4
      for (const auto& words : x) *bits++ = words[i];
    }
  }
}

}  // namespace

PhiloxFunction find_philox() { return philox; }

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(find_philox);

PhiloxFunction find_philox_function() { return HWY_DYNAMIC_DISPATCH(find_philox)(); }

}  // namespace rillet::cpu
#endif
