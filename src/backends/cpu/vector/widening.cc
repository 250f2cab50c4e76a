#include "backends/cpu/vector/widening.h"

#include <algorithm>
#include <array>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/widening.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/panel-inl.h"
#include "backends/cpu/vector/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
WideningFunctions find_widening(Codes /*codes*/, bool /*has_scales*/, bool /*has_zeros*/) {
  return {};
}
#else
namespace {

using D = Tag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kPanelVectors * kLanes<float>;

template <Codes kCodes, bool kScaled, bool kCentred>
class Widening {
 public:
  static constexpr WideningFunctions functions() { return {widen, multiply}; }

 private:
  /// Of two rows of a panel.
  static constexpr int64_t kPairBytes = kWidth * (kCodes == Codes::int4   ? 1
                                                  : kCodes == Codes::int8 ? 2
                                                                          : 4);
  /// Far enough for main memory to answer meanwhile.
  static constexpr int64_t kAhead = 4096;

  /// A low half of a byte stays in the first bits of its word, which saves a shift.
  static constexpr float unit_of(int odd) {
    return kCodes == Codes::int4 && odd == 0 ? 0x1p-28F : 1;
  }

  /// Asks for one line of a later row, since the processor does not foresee such bursts.
  static HWY_INLINE void fetch_table(const PanelTable& numbers, int64_t k) {
    constexpr int64_t kRowBytes = kWidth * sizeof(float);
    prefetch(reinterpret_cast<const std::byte*>(numbers.table + numbers.rows[k] * kWidth),
             4 * kRowBytes + (k * (kCacheLine / 2) & (kRowBytes - 1)));
  }

  /// In units of `unit_of(odd)`.
  static HWY_INLINE V code(const std::byte* pair, int odd, int64_t column) {
    const hn::RebindToSigned<D> words;
    if constexpr (kCodes == Codes::int4) {
      const auto both =
          hn::PromoteTo(words, hn::LoadU(hn::Rebind<int8_t, D>(), as<int8_t>(pair) + column));
      return hn::ConvertTo(D(), odd != 0 ? hn::ShiftRight<4>(both) : hn::ShiftLeft<28>(both));
    } else if constexpr (kCodes == Codes::int8) {
      return hn::ConvertTo(
          D(), hn::PromoteTo(words, hn::LoadU(hn::Rebind<int8_t, D>(),
                                              as<int8_t>(pair) + odd * kWidth + column)));
    } else if constexpr (kCodes == Codes::float16) {
      return hn::PromoteTo(D(), hn::LoadU(hn::Rebind<hwy::float16_t, D>(),
                                          as<hwy::float16_t>(pair) + odd * kWidth + column));
    } else {
      const auto bits =
          hn::LoadU(hn::Rebind<uint16_t, D>(), as<uint16_t>(pair) + odd * kWidth + column);
      return hn::BitCast(D(), hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
    }
  }

  /// Calls `body(weights, k, whether k is odd, vector)`.
  template <class Body>
  static HWY_INLINE void for_each_weight(const NarrowPanel& given, const Body& body) {
    const NarrowPanel panel = given;
    const auto row = [&](const std::byte* pair, int64_t k, int odd) HWY_ATTR {
      RILLET_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        const int64_t column = v * kLanes<float>;
        V weights = code(pair, odd, column);
        const V unit = hn::Set(D(), unit_of(odd));
        if constexpr (kCentred) {
          weights =
              hn::MulSub(weights, unit,
                         hn::LoadU(D(), panel.zeros.table + panel.zeros.rows[k] * kWidth + column));
        } else if (unit_of(odd) != 1) {
          weights = hn::Mul(weights, unit);
        }
        if constexpr (kScaled)
          weights = hn::Mul(
              weights, hn::LoadU(D(), panel.scales.table + panel.scales.rows[k] * kWidth + column));
        body(weights, k, odd, v);
      }
    };
    const std::byte* pair = panel.codes + panel.first_k / 2 * kPairBytes;
    int64_t k = panel.first_k;
    for (; k + 2 <= panel.end_k; k += 2, pair += kPairBytes) {
      for (int64_t line = 0; line < kPairBytes; line += kCacheLine) prefetch(pair, kAhead + line);
      if constexpr (kCentred) {
        fetch_table(panel.zeros, k);
        fetch_table(panel.scales, k);
      }
      row(pair, k, 0);
      row(pair, k + 1, 1);
    }
    if (k < panel.end_k) row(pair, k, 0);
  }

  static HWY_FLATTEN void widen(const NarrowPanel& panel, float* to) {
    const int64_t first = panel.first_k;
    for_each_weight(panel, [&](V weights, int64_t k, int /*odd*/, int v) HWY_ATTR {
      hn::StoreU(weights, D(), to + (k - first) * kWidth + v * kLanes<float>);
    });
  }

  template <int kRows>
  static HWY_FLATTEN void multiply_rows(const NarrowPanel& panel, const float* const* given,
                                        int64_t count, float* to) {
    // One row alone has too few sums to keep the processor busy.
    constexpr int kSets = kRows == 1 ? 2 : 1;
    std::array<const float*, kRows> rows;
    std::array<std::array<V, kPanelVectors>, size_t{kRows} * kSets> sums;
    RILLET_UNROLL
    for (int r = 0; r < kRows * kSets; ++r) {
      rows[r % kRows] = given[std::min<int64_t>(r % kRows, count - 1)];
      RILLET_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) sums[r][v] = hn::Zero(D());
    }
    for_each_weight(panel, [&](V weights, int64_t k, int odd, int v) HWY_ATTR {
      RILLET_UNROLL
      for (int r = 0; r < kRows; ++r) {
        V& sum = sums[r + odd % kSets][v];
        sum = hn::MulAdd(hn::Set(D(), rows[r][k]), weights, sum);
      }
    });
    RILLET_UNROLL
    for (int r = 0; r < kRows; ++r) {
      RILLET_UNROLL
      for (int v = 0; v < kPanelVectors; ++v)
        hn::StoreU(kSets == 1 ? sums[r][v] : hn::Add(sums[0][v], sums[kSets - 1][v]), D(),
                   to + r * kWidth + v * kLanes<float>);
    }
  }

  static void multiply(const NarrowPanel& panel, const float* const* rows, int64_t count,
                       float* to) {
    (count == 1   ? multiply_rows<1>
     : count == 2 ? multiply_rows<2>
                  : multiply_rows<kFewRows>)(panel, rows, count, to);
  }
};

template <Codes kCodes>
WideningFunctions for_integers(bool has_scales, bool has_zeros) {
  if (has_zeros) return Widening<kCodes, true, true>::functions();
  return has_scales ? Widening<kCodes, true, false>::functions()
                    : Widening<kCodes, false, false>::functions();
}

}  // namespace

WideningFunctions find_widening(Codes codes, bool has_scales, bool has_zeros) {
  if (codes == Codes::int4) return for_integers<Codes::int4>(has_scales, has_zeros);
  if (codes == Codes::int8) return for_integers<Codes::int8>(has_scales, has_zeros);
  if (has_scales) return {};
  return codes == Codes::float16 ? Widening<Codes::float16, false, false>::functions()
                                 : Widening<Codes::bfloat16, false, false>::functions();
}
#endif

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

WideningFunctions find_widening_functions(Codes codes, bool has_scales, bool has_zeros) {
  return RILLET_DISPATCH(find_widening)(codes, has_scales, has_zeros);
}

}  // namespace rillet::cpu
#endif
