// Each lane encrypts its own counter.
#include "backends/cpu/vector/philox.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/philox.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

// Each word has the low half of a 64-bit lane, where its full product fits. The high half is
// ignored.
using D = Tag<uint64_t>;
using V = hn::Vec<D>;
constexpr int64_t kGroup = 32;
/// Word w of counter i is at [w][i].
using Group = std::array<std::array<uint64_t, kGroup>, 4>;

HWY_INLINE V full_product(V word, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(D(), (hn::GetLane(word) & 0xffffffffU) * factor);
#else
  return hn::MulEven(hn::BitCast(Tag<uint32_t>(), word), hn::Set(Tag<uint32_t>(), factor));
#endif
}

void encrypt(const uint32_t* key, Group& x) {
  const D d;
  for (int64_t i = 0; i < kGroup; i += kLanes<uint64_t>) {
    V a = hn::LoadU(d, &x[0][i]);
    V b = hn::LoadU(d, &x[1][i]);
    V c = hn::LoadU(d, &x[2][i]);
    V e = hn::LoadU(d, &x[3][i]);
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round) {
      const V first = full_product(a, 0xD2511F53U);
      const V second = full_product(c, 0xCD9E8D57U);
      a = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(b, hn::Set(d, key[0] + round * 0x9E3779B9U)));
      c = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(e, hn::Set(d, key[1] + round * 0xBB67AE85U)));
      b = second;
      e = first;
    }
    // Two words to a lane.
    const V low = hn::Set(d, 0xffffffffU);
    hn::StoreU(hn::Or(hn::And(a, low), hn::ShiftLeft<32>(b)), d, &x[0][i]);
    hn::StoreU(hn::Or(hn::And(c, low), hn::ShiftLeft<32>(e)), d, &x[1][i]);
  }
}

void philox(const uint32_t* key, const uint32_t* counter, int64_t first, int64_t count,
            uint32_t* bits) {
  const uint64_t base = uint64_t{counter[1]} << 32U | counter[0];
  const uint64_t upper = uint64_t{counter[3]} << 32U | counter[2];
  for (int64_t done = 0; done < count; done += kGroup) {
    Group x;
    for (int64_t i = 0; i < kGroup; ++i) {
      x[0][i] = base + first + done + i;
      x[1][i] = x[0][i] >> 32U;
      x[2][i] = upper + (x[0][i] < base ? 1 : 0);
      x[3][i] = x[2][i] >> 32U;
    }
    encrypt(key, x);
    for (int64_t i = 0; i < std::min(kGroup, count - done); ++i, bits += 4) {
      std::memcpy(bits, &x[0][i], sizeof(uint64_t));
      std::memcpy(bits + 2, &x[1][i], sizeof(uint64_t));
    }
  }
}

}  // namespace

PhiloxFunction find_philox() { return philox; }

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

PhiloxFunction find_philox_function() { return RILLET_DISPATCH(find_philox)(); }

}  // namespace rillet::cpu
#endif
