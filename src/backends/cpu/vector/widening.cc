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

void round_rows_by_halves(const float* from, int64_t rows, int64_t half, std::byte* to) {
  const Tag<uint32_t> words;
  // To the nearest, and ties to even, in the high half of a word. A NaN stays one.
  const auto rounded = [&](const float* numbers) HWY_ATTR {
    const auto x = hn::LoadU(Tag<float>(), numbers);
    const auto bits = hn::BitCast(words, x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    return hn::IfThenElse(hn::RebindMask(words, hn::Eq(x, x)),
                          hn::Add(hn::Add(bits, odd), hn::Set(words, 0x7fff)),
                          hn::Set(words, 0x7fc00000));
  };
  auto* pairs = as<uint32_t>(to);
  for (int64_t row = 0; row < rows; ++row, from += 2 * half, pairs += half) {
    for (int64_t i = 0; i < half; i += kLanes<float>) {
      hn::StoreU(hn::Or(hn::ShiftRight<16>(rounded(from + i)),
                        hn::And(rounded(from + half + i), hn::Set(words, 0xffff0000))),
                 words, pairs + i);
    }
  }
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
WideningFunctions find_widening(Codes /*codes*/, Tables /*tables*/) { return {}; }
#else
namespace {

using D = Tag<float>;
using V = hn::Vec<D>;
constexpr int64_t kWidth = kPanelVectors * kLanes<float>;

template <Codes kCodes, Tables kTables>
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

  static constexpr bool kCentred = kTables >= Tables::centred;
  static constexpr bool kHalves = kTables == Tables::half_centred;
  /// With 16 lanes, one permutation turns four bits into a float.
  static constexpr bool kLooksUp = kCodes == Codes::int4 && HWY_TARGET == HWY_AVX3;

  /// Elsewhere a low half of a byte stays in the first bits of its word, which saves a shift.
  static constexpr float unit_of(int odd) {
    return kCodes == Codes::int4 && !kLooksUp && odd == 0 ? 0x1p-28F : 1;
  }

  using Row = std::array<V, kPanelVectors>;

  /// Loads the numbers for k, and lowers `end` to the first k that has others.
  static HWY_INLINE Row load_numbers(const PanelTable& numbers, int64_t k, int64_t& end) {
    constexpr int64_t kRowBytes = kWidth * (kHalves ? 2 : 4);
    const int64_t index = numbers.group > 0 ? k / numbers.group : numbers.rows[k];
    if (numbers.group > 0) {
      end = std::min(end, (index + 1) * numbers.group);
    } else {
      while (++k < end && numbers.rows[k] == index) {
      }
      end = k;
    }
    const std::byte* from = numbers.table + index * kRowBytes;
    for (int64_t line = 0; line < kRowBytes; line += kCacheLine)
      prefetch(from, 4 * kRowBytes + line);
    Row row;
    RILLET_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      row[v] = kHalves ? load_halves(from, v * kLanes<float>)
                       : hn::LoadU(D(), as<float>(from) + v * kLanes<float>);
    }
    return row;
  }

  static HWY_INLINE V load_halves(const std::byte* from, int64_t index) {
    return hn::PromoteTo(
        D(), hn::LoadU(hn::Rebind<hwy::float16_t, D>(), as<hwy::float16_t>(from) + index));
  }

  /// In units of `unit_of(odd)`.
  static HWY_INLINE V code(const std::byte* pair, int odd, int64_t column) {
    const hn::RebindToSigned<D> words;
    if constexpr (kCodes == Codes::int4) {
      const auto both =
          hn::PromoteTo(words, hn::LoadU(hn::Rebind<int8_t, D>(), as<int8_t>(pair) + column));
#if HWY_TARGET == HWY_AVX3
      const __m512 numbers = _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1);
      return V{_mm512_maskz_permutexvar_ps(0xffff, (odd != 0 ? hn::ShiftRight<4>(both) : both).raw,
                                           numbers)};
#else
      return hn::ConvertTo(D(), odd != 0 ? hn::ShiftRight<4>(both) : hn::ShiftLeft<28>(both));
#endif
    } else if constexpr (kCodes == Codes::int8) {
      return hn::ConvertTo(
          D(), hn::PromoteTo(words, hn::LoadU(hn::Rebind<int8_t, D>(),
                                              as<int8_t>(pair) + odd * kWidth + column)));
    } else if constexpr (kCodes == Codes::float16) {
      return load_halves(pair, odd * kWidth + column);
    } else {
      const auto bits =
          hn::LoadU(hn::Rebind<uint16_t, D>(), as<uint16_t>(pair) + odd * kWidth + column);
      return hn::BitCast(D(), hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
    }
  }

  static HWY_INLINE V weight(V codes, int odd, V scales, V zeros) {
    const V unit = hn::Set(D(), unit_of(odd));
    // Both products are exact, so this rounds once, as (code - zero) * scale does.
    if constexpr (kHalves) return hn::MulSub(codes, hn::Mul(scales, unit), hn::Mul(zeros, scales));
    if constexpr (kCentred) return hn::Mul(hn::MulSub(codes, unit, zeros), scales);
    const V whole = unit_of(odd) != 1 ? hn::Mul(codes, unit) : codes;
    return kTables == Tables::scales ? hn::Mul(whole, scales) : whole;
  }

  /// Calls `body(weights, k, whether k is odd, vector)`.
  template <class Body>
  static HWY_INLINE void for_each_weight(const NarrowPanel& given, const Body& body) {
    const NarrowPanel panel = given;
    for (int64_t k = panel.first_k; k < panel.end_k;) {
      int64_t end = panel.end_k;
      Row scales{};
      Row zeros{};
      if constexpr (kTables != Tables::none) scales = load_numbers(panel.scales, k, end);
      if constexpr (kCentred) zeros = load_numbers(panel.zeros, k, end);
      const std::byte* pair = panel.codes + k / 2 * kPairBytes;
      const auto take_row = [&](int odd) HWY_ATTR {
        RILLET_UNROLL
        for (int v = 0; v < kPanelVectors; ++v)
          body(weight(code(pair, odd, v * kLanes<float>), odd, scales[v], zeros[v]), k, odd, v);
        ++k;
        pair += odd * kPairBytes;
      };
      if (k % 2 != 0) take_row(1);
      while (k + 2 <= end) {
        for (int64_t line = 0; line < kPairBytes; line += kCacheLine) prefetch(pair, kAhead + line);
        take_row(0);
        take_row(1);
      }
      if (k < end) take_row(0);
    }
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
WideningFunctions for_integers(Tables tables) {
  constexpr std::array kAll = {Widening<kCodes, Tables::none>::functions(),
                               Widening<kCodes, Tables::scales>::functions(),
                               Widening<kCodes, Tables::centred>::functions(),
                               Widening<kCodes, Tables::half_centred>::functions()};
  return kAll[static_cast<size_t>(tables)];
}

}  // namespace

WideningFunctions find_widening(Codes codes, Tables tables) {
  if (codes == Codes::int4) return for_integers<Codes::int4>(tables);
  if (codes == Codes::int8) return for_integers<Codes::int8>(tables);
  if (tables != Tables::none) return {};
  return codes == Codes::float16 ? Widening<Codes::float16, Tables::none>::functions()
                                 : Widening<Codes::bfloat16, Tables::none>::functions();
}
#endif

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

WideningFunctions find_widening_functions(Codes codes, Tables tables) {
  return RILLET_DISPATCH(find_widening)(codes, tables);
}

void round_halves(const float* from, int64_t rows, int64_t half, std::byte* to) {
  RILLET_DISPATCH(round_rows_by_halves)(from, rows, half, to);
}

}  // namespace rillet::cpu
#endif
