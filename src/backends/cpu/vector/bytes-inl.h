// The loops of bytes.h, for a file to include in a namespace of its own once it has defined:
//
// - `kLanes`, `kGroup`, `kRegisters`, and `Staged`, the type of a staged element;
// - `Words` and `Longs`, vectors of int32 and of int64;
// - `load_weights`, `add_group_products` and `add_pair_products`;
// - `widen`, `store_narrowed`, `multiply_even`, `join_low_halves` and `look_up`.
//
// Highway has none of the instructions that matter here.

// Six rows of a whole panel leave registers for the operands.
constexpr int kPanelVectors = kRegisters / 8;
constexpr int64_t kPanelWidth = int64_t{kPanelVectors} * kLanes;
// Their sums wait in the first cache to be finished, one vector of channels at a time.
constexpr int64_t kChunkRows = 24;
constexpr int64_t kMostChunkRows = 32;

using UnsignedLongs = uint64_t __attribute__((vector_size(sizeof(Longs))));
using UnsignedWords = uint32_t __attribute__((vector_size(sizeof(Words))));
using ChunkRow = std::array<Words, kPanelVectors>;
using Chunk = std::array<ChunkRow, kMostChunkRows>;

template <class Vector>
HWY_INLINE Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

HWY_INLINE Words splat(int32_t number) { return Words{} + number; }
HWY_INLINE Words plus(Words a, Words b) { return Words(UnsignedWords(a) + UnsignedWords(b)); }
HWY_INLINE Words minus(Words a, Words b) { return Words(UnsignedWords(a) - UnsignedWords(b)); }
HWY_INLINE Words times(Words a, Words b) { return Words(UnsignedWords(a) * UnsignedWords(b)); }

HWY_INLINE Words load_words(const int32_t* from, int64_t count) {
  if (count >= kLanes) return load<Words>(from);
  Words some{};
  std::memcpy(&some, from, count * sizeof(int32_t));
  return some;
}

/// A vector's share of the tables.
struct Rescaler {
  HWY_INLINE Rescaler(const RescalingTables& tables, int64_t channel)
      : offsets(load<Words>(tables.offsets + channel)),
        low(splat(tables.low)),
        high(splat(tables.high)) {
    factors[0] = load<Words>(tables.factors + channel);
    factors[1] = Words(UnsignedLongs(factors[0]) >> 32U);
    for (int half = 0; half < 2; ++half) {
      nudges[half] = load<UnsignedLongs>(tables.nudges[half] + channel / 2);
      negative_nudges[half] = load<UnsignedLongs>(tables.negative_nudges[half] + channel / 2);
      shifts[half] = load<UnsignedLongs>(tables.shifts[half] + channel / 2);
    }
  }

  template <bool kMindsSign>
  HWY_INLINE Words shifted(Words x, int half) const {
    const Longs product = multiply_even(x, factors[half]);
    UnsignedLongs nudge = nudges[half];
    if constexpr (kMindsSign) nudge = product < 0 ? negative_nudges[half] : nudge;
    return Words((UnsignedLongs(product) + nudge) >> shifts[half]);
  }

  template <bool kMindsSign = true>
  HWY_INLINE Words unclamped(Words x) const {
    const auto odd = Words(UnsignedLongs(x) >> 32U);
    return plus(join_low_halves(shifted<kMindsSign>(x, 0), shifted<kMindsSign>(odd, 1)), offsets);
  }

  template <bool kMindsSign = true>
  HWY_INLINE Words clamped(Words x) const {
    const Words y = unclamped<kMindsSign>(x);
    const Words raised = y > low ? y : low;
    return raised < high ? raised : high;
  }

  // NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose the vectors' alignment.
  Words factors[2];
  UnsignedLongs nudges[2];
  UnsignedLongs negative_nudges[2];
  UnsignedLongs shifts[2];
  // NOLINTEND(modernize-avoid-c-arrays)
  Words offsets;
  Words low;
  Words high;
};

template <bool kMindsSign>
HWY_INLINE void narrow_column(const Chunk& sums, int vector, int64_t rows, Words added,
                              const ByteResult& result, int64_t first_row, int64_t channel) {
  const Rescaler rescaler(*result.rescaling, channel);
  const int64_t stride = result.channels;
  const int64_t count = stride - channel;
  std::byte* to = result.data + first_row * stride + channel;
  for (int64_t row = 0; row < rows; ++row, to += stride)
    store_narrowed(rescaler.clamped<kMindsSign>(plus(sums[row][vector], added)), to, count);
}

/// Stores one vector of channels of each row, with `added` and the bias.
void finish_column(const Chunk& sums, int vector, int64_t rows, const Words& added,
                   const ByteResult& result, int64_t first_row, int64_t channel) {
  const int64_t count = std::min<int64_t>(kLanes, result.channels - channel);
  const Words all =
      result.bias != nullptr ? plus(added, load_words(result.bias + channel, count)) : added;
  if (result.rescaling != nullptr) {
    if (result.rescaling->minds_sign)
      return narrow_column<true>(sums, vector, rows, all, result, first_row, channel);
    return narrow_column<false>(sums, vector, rows, all, result, first_row, channel);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const Words y = plus(sums[row][vector], all);
    std::byte* to = result.data + ((first_row + row) * result.channels + channel) * sizeof(int32_t);
    count == kLanes ? std::memcpy(to, &y, sizeof(y)) : std::memcpy(to, &y, count * sizeof(int32_t));
  }
}

// Staging. Flipping the first bit turns an int8 into a uint8, and back.

template <int kCount>
HWY_INLINE void stage_piece(const std::byte* from, uint8_t flip, std::byte* to) {
  std::array<uint8_t, kCount> given;
  std::array<Staged, kCount> made;
  std::memcpy(given.data(), from, sizeof(given));
  for (int i = 0; i < kCount; ++i) made[i] = static_cast<uint8_t>(given[i] ^ flip);
  std::memcpy(to, made.data(), sizeof(made));
}

/// The last piece of a run overlaps the one before it.
template <int kCount>
HWY_INLINE void stage_rows(const ByteStaging& given) {
  const ByteStaging staging = given;
  const uint8_t flip = staging.is_signed != std::is_signed_v<Staged> ? 0x80 : 0;
  const int64_t last = staging.run_length - kCount;
  for (int64_t row = 0; row < staging.rows; ++row) {
    std::byte* to = staging.to + row * staging.stride;
    for (int64_t run = 0; run < staging.runs; ++run, to += staging.run_length * sizeof(Staged)) {
      const std::byte* from = staging.from + staging.row_offsets[row] + staging.run_offsets[run];
      for (int64_t i = 0; i < last; i += kCount)
        stage_piece<kCount>(from + i, flip, to + i * sizeof(Staged));
      stage_piece<kCount>(from + last, flip, to + last * sizeof(Staged));
    }
  }
}

void stage(const ByteStaging& staging) {
  constexpr int kWhole = sizeof(Words) / sizeof(Staged);
  if (staging.run_length >= kWhole) {
    stage_rows<kWhole>(staging);
  } else if (staging.run_length >= 16) {
    stage_rows<16>(staging);
  } else if (staging.run_length >= 8) {
    stage_rows<8>(staging);
  } else {
    stage_rows<1>(staging);
  }
  for (int64_t row = 0; staging.sums != nullptr && row < staging.rows; ++row) {
    const auto* first = reinterpret_cast<const Staged*>(staging.to + row * staging.stride);
    uint32_t sum = 0;
    for (int64_t k = 0; k < staging.runs * staging.run_length; ++k) sum += first[k];
    staging.sums[row] = static_cast<int32_t>(sum);
  }
}

// Products.

/// The sums of a few rows in registers, where an instruction takes a group of one row.
struct RowTile {
  static constexpr int kLeastRows = 1;

  /// Meanwhile it fetches from `ahead` on.
  template <int kRows, int kVectors>
  static HWY_NOINLINE void multiply(const std::byte* a, int64_t stride, const std::byte* b,
                                    int64_t groups, const std::byte* ahead, ChunkRow* to) {
    Words sums[kRows][kVectors];  // NOLINT(modernize-avoid-c-arrays): they stay in registers.
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Words{};
    for (int64_t group = 0; group < groups;
         ++group, a += 4, b += int64_t{kVectors} * kLanes * kGroup) {
      Words weights[kVectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) weights[v] = load_weights(b + v * kLanes * kGroup);
      __builtin_prefetch(ahead + group * (kPanelWidth * kGroup / 4), 0, 2);
#pragma GCC unroll 12
      for (int row = 0; row < kRows; ++row) {
        const Words left = splat(load<int32_t>(a + row * stride));
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          sums[row][v] = add_group_products(sums[row][v], left, weights[v]);
      }
    }
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) to[row][v] = sums[row][v];
    }
  }
};

/// Some rows of a block, by one of its panels.
struct ChunkProduct {
  const ByteBlock& block;
  const std::byte* panel;
  int64_t vectors;
  int64_t first_row;
  int64_t rows;

  const std::byte* row(int64_t index) const {
    return block.a + (first_row + index) * block.a_stride;
  }
  /// The start of a quarter of the next panel.
  const std::byte* ahead(int64_t quarter) const {
    return panel + (4 + quarter) * block.groups * (kPanelWidth * kGroup / 4);
  }
};

template <class Tile, int kVectors>
void multiply_tiles(const ChunkProduct& p, Chunk& sums) {
  const int64_t rows = (p.rows + Tile::kLeastRows - 1) / Tile::kLeastRows * Tile::kLeastRows;
  int64_t row = 0;
  const auto multiply_by = [&]<int kRows>(std::integral_constant<int, kRows> /*rows*/) {
    for (; row + kRows <= rows; row += kRows) {
      // The first four tiles each fetch a quarter of the next panel.
      Tile::template multiply<kRows, kVectors>(
          p.row(row), p.block.a_stride, p.panel, p.block.groups,
          p.first_row > 0 ? p.panel : p.ahead(row / 6), &sums[row]);
    }
  };
  multiply_by(std::integral_constant<int, kVectors * 2 <= kPanelVectors ? 8 : 6>());
  multiply_by(std::integral_constant<int, 4>());
  multiply_by(std::integral_constant<int, 2>());
  multiply_by(std::integral_constant<int, Tile::kLeastRows>());
}

template <class Tile>
void multiply_chunk(const ChunkProduct& p, Chunk& sums) {
  constexpr std::array kByWidth = {multiply_tiles<Tile, 1>, multiply_tiles<Tile, 2>,
                                   multiply_tiles<Tile, std::min(3, kPanelVectors)>,
                                   multiply_tiles<Tile, kPanelVectors>};
  kByWidth[p.vectors - 1](p, sums);
}

void correct_rows(const ByteBlock& block, int64_t first_row, int64_t rows, const Words& column_sums,
                  int vector, Chunk& sums) {
  for (int64_t row = 0; row < rows; ++row) {
    Words& sum = sums[row][vector];
    if (block.row_zeros != nullptr)
      sum = minus(sum, times(splat(block.row_zeros[first_row + row]), column_sums));
    if (block.row_terms != nullptr) sum = plus(sum, splat(block.row_terms[first_row + row]));
  }
}

template <auto kMultiplyChunk, int64_t kRows = kChunkRows>
void multiply(const ByteBlock& block) {
  const int64_t column_bytes = block.groups * kGroup + int64_t{sizeof(int32_t)};
  alignas(sizeof(Words)) Chunk sums;
  for (int64_t column = block.first_column; column < block.end_column; column += kPanelWidth) {
    const int64_t vectors =
        std::min<int64_t>(kPanelVectors, (block.end_column - column + kLanes - 1) / kLanes);
    const std::byte* panel = block.panels + column * column_bytes;
    const std::byte* after = panel + block.groups * kGroup * vectors * kLanes;
    for (int64_t row = 0; row < block.rows; row += kRows) {
      const int64_t rows = std::min(kRows, block.rows - row);
      kMultiplyChunk({block, panel, vectors, row, rows}, sums);
      for (int v = 0; v < vectors; ++v) {
        const auto column_sums = load<Words>(after + v * sizeof(Words));
        if (block.row_zeros != nullptr || block.row_terms != nullptr)
          correct_rows(block, row, rows, column_sums, v, sums);
        finish_column(sums, v, rows, times(splat(-block.zero), column_sums), block.result, row,
                      column + int64_t{v} * kLanes);
      }
    }
  }
}

// Depthwise convolutions.

template <int kPixels, bool kSigned>
HWY_INLINE void convolve_pixels(const ByteWindows& windows, const std::byte* x,
                                const int32_t* weights, int64_t count, ChunkRow* to) {
  const int64_t width =
      (windows.result.channels + kMostByteLanes - 1) / kMostByteLanes * kMostByteLanes;
  Words sums[kPixels];  // NOLINT(modernize-avoid-c-arrays): they stay in registers.
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i) sums[i] = Words{};
  for (int64_t tap = 0; tap < windows.taps; ++tap) {
    const auto weight = load<Words>(weights + tap * width);
    const std::byte* from = x + windows.tap_offsets[tap];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i)
      sums[i] = add_pair_products(sums[i], widen<kSigned>(from + i * windows.pixel_stride, count),
                                  weight);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i) to[i][0] = sums[i];
}

template <bool kSigned, bool kWhole>
void convolve_column(const ByteWindows& windows, int64_t first, int64_t pixels, int64_t channel,
                     Chunk& sums) {
  const int64_t count = kWhole ? kLanes : windows.result.channels - channel;
  const std::byte* x = windows.x + first * windows.pixel_stride + channel;
  const int32_t* weights = windows.weights + channel;
  int64_t i = 0;
  for (; i + 8 <= pixels; i += 8)
    convolve_pixels<8, kSigned>(windows, x + i * windows.pixel_stride, weights, count, &sums[i]);
  // The last few may overlap those before.
  for (; i < pixels && pixels >= 4; i += 4) {
    i = std::min(i, pixels - 4);
    convolve_pixels<4, kSigned>(windows, x + i * windows.pixel_stride, weights, count, &sums[i]);
  }
  for (; i < pixels; ++i)
    convolve_pixels<1, kSigned>(windows, x + i * windows.pixel_stride, weights, count, &sums[i]);
}

void convolve_depthwise(const ByteWindows& windows) {
  const auto whole = windows.is_signed ? convolve_column<true, true> : convolve_column<false, true>;
  const auto partial =
      windows.is_signed ? convolve_column<true, false> : convolve_column<false, false>;
  alignas(sizeof(Words)) Chunk sums;
  for (int64_t first = 0; first < windows.pixels; first += kChunkRows) {
    const int64_t pixels = std::min(kChunkRows, windows.pixels - first);
    for (int64_t channel = 0; channel < windows.result.channels; channel += kLanes) {
      (channel + kLanes <= windows.result.channels ? whole : partial)(windows, first, pixels,
                                                                      channel, sums);
      finish_column(sums, 0, pixels, Words{}, windows.result, first, channel);
    }
  }
}

// Arithmetic on two tensors.

constexpr int64_t kPairVectors = 64;

void load_terms(const BytePairs::Term& term, int64_t first, int64_t count, Words* to) {
  // Flipping the first bit makes an int8 a uint8 that is 128 more.
  const Words flip = splat(term.is_signed ? 0x80 : 0);
  const Words zero = plus(splat(term.zero), flip);
  const std::byte* from = term.data + first;
  if (term.rescaling == nullptr) {
    const Words factor = splat(term.factor);
    for (int64_t i = 0; i < count; i += kLanes)
      *to++ = times(minus(widen<false>(from + i, count - i) ^ flip, zero), factor);
    return;
  }
  const Rescaler rescaler(*term.rescaling, 0);
  const int shift = __builtin_ctz(static_cast<uint32_t>(term.factor));
  for (int64_t i = 0; i < count; i += kLanes)
    *to++ = rescaler.unclamped(
        Words(UnsignedWords(minus(widen<false>(from + i, count - i) ^ flip, zero)) << shift));
}

void combine(const BytePairs& pairs) {
  alignas(sizeof(Words)) std::array<std::array<Words, kPairVectors>, 2> terms;
  const BytePairs::Combiner combiner = pairs.combiner;
  for (int64_t first = 0; first < pairs.count; first += kPairVectors * kLanes) {
    const int64_t count = std::min(kPairVectors * kLanes, pairs.count - first);
    for (int i = 0; i < 2; ++i) load_terms(pairs.terms[i], first, count, terms[i].data());
    const Rescaler rescaler(*pairs.rescaling, 0);
    std::byte* to = pairs.to + first;
    for (int64_t i = 0; i < count; i += kLanes) {
      const Words a = terms[0][i / kLanes];
      const Words b = terms[1][i / kLanes];
      const Words y = combiner == BytePairs::Combiner::add        ? plus(a, b)
                      : combiner == BytePairs::Combiner::multiply ? times(a, b)
                                                                  : minus(a, b);
      store_narrowed(rescaler.clamped(y), to + i, count - i);
    }
  }
}

template <class Tile = RowTile>
constexpr ByteFunctions functions_named(const char* name) {
  return {.name = name,
          .lanes = kLanes,
          .panel_width = kPanelWidth,
          .group = kGroup,
          .depth_unit = kGroup,
          .row_unit = 6,
          .staged_size = sizeof(Staged),
          .stages_signed = std::is_signed_v<Staged>,
          .stage = stage,
          .multiply = multiply<multiply_chunk<Tile>>,
          .convolve_depthwise = convolve_depthwise,
          .combine = combine,
          .look_up = look_up};
}
