// The loops of bytes.h, for a file to include in a namespace of its own once it has defined:
//
// - `kLanes`, `kGroup`, `kRegisters`, and `Staged`, the type of a staged element;
// - `Words`, `Longs` and `Floats`, vectors of int32, int64 and float32;
// - `load_weights`, `add_group_products` and `add_tap_products`;
// - `widen`, `store_narrowed`, `ByteBounds`, `store_quarters`, `rounded`, `saturate_four`,
// `odd_lanes`, `multiply_even`, `join_high_halves` and `look_up`.
//
// Highway has none of the instructions that matter here.

// Six rows of a whole panel leave registers for the operands.
constexpr int kPanelVectors = kRegisters / 8;
constexpr int64_t kPanelWidth = int64_t{kPanelVectors} * kLanes;
// Their sums wait in the first cache to be finished, one vector of channels at a time.
constexpr int64_t kChunkRows = 24;
constexpr int64_t kMostChunkRows = 32;
constexpr int kTapGroup = std::min(kGroup, 4);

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

HWY_INLINE Words bias_of(const ByteResult& result, int64_t channel) {
  return result.bias != nullptr ? load_words(result.bias + channel, result.channels - channel)
                                : Words{};
}

/// A vector's share of the tables.
struct Rescaler {
  HWY_INLINE Rescaler(const RescalingTables& tables, int64_t channel)
      : shifts(load<Words>(tables.shifts + channel)),
        offset(splat(tables.offset)),
        low(splat(tables.low)),
        high(splat(tables.high)) {
    factors[0] = load<Words>(tables.factors + channel);
    factors[1] = Words(UnsignedLongs(factors[0]) >> 32U);
    for (int half = 0; half < 2; ++half) {
      nudges[half] = load<Longs>(tables.nudges[half] + channel / 2);
      negative_nudges[half] = load<Longs>(tables.negative_nudges[half] + channel / 2);
      doublings[half] = load<UnsignedLongs>(tables.doublings[half] + channel / 2);
    }
  }

  template <bool kMindsSign, bool kDoubles>
  HWY_INLINE Words nudged(Words x, int half) const {
    Longs product = multiply_even(x, factors[half]);
    if constexpr (kDoubles) product = Longs(UnsignedLongs(product) << doublings[half]);
    if constexpr (kMindsSign)
      return Words(product + (product < 0 ? negative_nudges[half] : nudges[half]));
    return Words(product + nudges[half]);
  }

  /// Without the offset.
  template <bool kMindsSign, bool kDoubles>
  HWY_INLINE Words scaled(const Words& x) const {
    return join_high_halves(nudged<kMindsSign, kDoubles>(x, 0),
                            nudged<kMindsSign, kDoubles>(odd_lanes(x), 1)) >>
           shifts;
  }

  HWY_INLINE Words unclamped(const Words& x) const { return plus(scaled<true, true>(x), offset); }

  HWY_INLINE Words clamped(const Words& x) const {
    const Words y = unclamped(x);
    const Words raised = y > low ? y : low;
    return raised < high ? raised : high;
  }

  // NOLINTBEGIN(modernize-avoid-c-arrays): a template argument would lose the vectors' alignment.
  Words factors[2];
  Longs nudges[2];
  Longs negative_nudges[2];
  UnsignedLongs doublings[2];
  // NOLINTEND(modernize-avoid-c-arrays)
  Words shifts;
  Words offset;
  Words low;
  Words high;
};

/// Rescales `count` vectors, `step` apart, by plain tables, and gives each `kLanes` bytes of its
/// own row. The last four may overlap those before.
template <bool kMindsSign>
HWY_INLINE void narrow_fours(const Words* sums, int64_t step, int64_t count,
                             const RescalingTables& tables, int64_t channel, std::byte* to,
                             int64_t stride) {
  const Rescaler rescaler(tables, channel);
  const ByteBounds bounds(tables.offset, tables.low, tables.high);
  for (int64_t i = 0; i < count; i += 4) {
    i = std::min(i, count - 4);
    const Words* x = sums + i * step;
    store_quarters(bounds.narrow_four(rescaler.scaled<kMindsSign, false>(x[0]),
                                      rescaler.scaled<kMindsSign, false>(x[step]),
                                      rescaler.scaled<kMindsSign, false>(x[2 * step]),
                                      rescaler.scaled<kMindsSign, false>(x[3 * step])),
                   to + i * stride, stride);
  }
}

/// The same by any tables, of which only the first `lanes` may be wanted.
void narrow(const Words* sums, int64_t step, int64_t count, const RescalingTables& tables,
            int64_t channel, std::byte* to, int64_t stride, int64_t lanes) {
  if (tables.is_plain && count >= 4 && lanes >= kLanes) {
    if (tables.minds_sign)
      return narrow_fours<true>(sums, step, count, tables, channel, to, stride);
    return narrow_fours<false>(sums, step, count, tables, channel, to, stride);
  }
  const Rescaler rescaler(tables, channel);
  for (int64_t i = 0; i < count; ++i)
    store_narrowed(rescaler.clamped(sums[i * step]), to + i * stride, lanes);
}

/// A vector's share of the tables.
struct Scaler {
  HWY_INLINE Scaler(const ScalingTables& tables, int64_t channel)
      : scales(load<Floats>(tables.scales + channel)),
        shifts(load<Floats>(tables.shifts + channel)),
        addend_scale(Floats{} + tables.addend_scale) {}

  template <bool kAdds>
  HWY_INLINE Floats scaled(Words x, const std::byte* addend, int64_t place, int64_t lanes) const {
    Floats y = __builtin_convertvector(x, Floats) * scales + shifts;
    if constexpr (kAdds)
      y += __builtin_convertvector(widen(addend + place, lanes), Floats) * addend_scale;
    return y;
  }

  Floats scales;
  Floats shifts;
  Floats addend_scale;
};

/// `first` is the place of the first row's vector in the result.
template <bool kAdds>
void scale_column(const Chunk& sums, int vector, int64_t rows, const ByteResult& result,
                  int64_t first, int64_t channel) {
  const Scaler scaler(*result.scaling, channel);
  const int64_t lanes = result.channels - channel;
  const int64_t stride = result.channels;
  const std::byte* addend = result.addend;
  std::byte* to = result.data;
  if (rows < 4 || lanes < kLanes || !result.scaling->is_plain) {
    const Floats low = Floats{} + static_cast<float>(result.scaling->low);
    const Floats high = Floats{} + static_cast<float>(result.scaling->high);
    for (int64_t row = 0, place = first; row < rows; ++row, place += stride) {
      const Floats y = scaler.scaled<kAdds>(sums[row][vector], addend, place, lanes);
      const Floats raised = y > low ? y : low;
      store_narrowed(rounded(raised < high ? raised : high), to + place, lanes);
    }
    return;
  }
  for (int64_t row = 0; row < rows; row += 4) {
    row = std::min(row, rows - 4);
    const int64_t place = first + row * stride;
    Words y[4];  // NOLINT(modernize-avoid-c-arrays): they stay in registers.
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      y[i] =
          rounded(scaler.scaled<kAdds>(sums[row + i][vector], addend, place + i * stride, kLanes));
    store_quarters(saturate_four(y[0], y[1], y[2], y[3]), to + place, stride);
  }
}

/// Stores one vector of channels of each row.
void finish_column(const Chunk& sums, int vector, int64_t rows, const ByteResult& result,
                   int64_t first_row, int64_t channel) {
  const int64_t count = std::min<int64_t>(kLanes, result.channels - channel);
  const int64_t first = first_row * result.channels + channel;
  if (result.addend != nullptr)
    return scale_column<true>(sums, vector, rows, result, first, channel);
  if (result.scaling != nullptr)
    return scale_column<false>(sums, vector, rows, result, first, channel);
  if (result.rescaling != nullptr) {
    return narrow(&sums[0][vector], kPanelVectors, rows, *result.rescaling, channel,
                  result.data + first, result.channels, count);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const Words y = sums[row][vector];
    std::byte* to = result.data + (first + row * result.channels) * sizeof(int32_t);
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
                                    int64_t groups, const std::byte* ahead, const ChunkRow& initial,
                                    ChunkRow* to) {
    Words sums[kRows][kVectors];  // NOLINT(modernize-avoid-c-arrays): they stay in registers.
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = initial[i % kVectors];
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
  /// What the sums of each row start from.
  const ChunkRow& initial;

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
          p.first_row > 0 ? p.panel : p.ahead(row / 6), p.initial, &sums[row]);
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
    alignas(sizeof(Words)) ChunkRow initial;
    for (int v = 0; v < vectors; ++v) {
      initial[v] = minus(bias_of(block.result, column + int64_t{v} * kLanes),
                         times(splat(block.zero), load<Words>(after + v * sizeof(Words))));
    }
    for (int64_t row = 0; row < block.rows; row += kRows) {
      const int64_t rows = std::min(kRows, block.rows - row);
      kMultiplyChunk({block, panel, vectors, row, rows, initial}, sums);
      for (int v = 0; v < vectors; ++v) {
        if (block.row_zeros != nullptr || block.row_terms != nullptr)
          correct_rows(block, row, rows, load<Words>(after + v * sizeof(Words)), v, sums);
        finish_column(sums, v, rows, block.result, row, column + int64_t{v} * kLanes);
      }
    }
  }
}

// Depthwise convolutions.

constexpr unsigned kTapBits = 32 / kTapGroup;

template <int kRows>
HWY_INLINE void interleave_vector(const ByteInterleaving& rows, UnsignedWords flip, int64_t first,
                                  int64_t count) {
  UnsignedWords words = flip;
#pragma GCC unroll 4
  for (int row = 0; row < kRows; ++row)
    words ^= UnsignedWords(widen(rows.from[row] + first, count)) << (row * kTapBits);
  std::memcpy(rows.to + first * sizeof(int32_t), &words, sizeof(words));
}

template <int kRows>
void interleave_rows(const ByteInterleaving& given) {
  const ByteInterleaving rows = given;
  UnsignedWords flip{};
  for (int row = 0; row < kRows && rows.is_signed != std::is_signed_v<Staged>; ++row)
    flip |= 0x80U << (row * kTapBits);
  int64_t i = 0;
  for (; i + kLanes <= rows.count; i += kLanes) interleave_vector<kRows>(rows, flip, i, kLanes);
  if (i < rows.count) interleave_vector<kRows>(rows, flip, i, rows.count - i);
}

void interleave(const ByteInterleaving& interleaving) {
  constexpr std::array kByRows = {interleave_rows<1>, interleave_rows<std::min(2, kTapGroup)>,
                                  interleave_rows<std::min(3, kTapGroup)>,
                                  interleave_rows<kTapGroup>};
  kByRows[interleaving.rows - 1](interleaving);
}

template <int kPixels>
HWY_INLINE void convolve_pixels(const ByteWindows& windows, const std::byte* x,
                                const std::byte* weights, Words bias, ChunkRow* to) {
  const int64_t width =
      (windows.result.channels + kMostByteLanes - 1) / kMostByteLanes * kMostByteLanes;
  Words sums[kPixels];  // NOLINT(modernize-avoid-c-arrays): they stay in registers.
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i) sums[i] = bias;
  for (int64_t tap = 0; tap < windows.taps; ++tap) {
    const Words weight = load_weights(weights + tap * width * kTapGroup);
    const std::byte* from = x + windows.tap_offsets[tap];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i)
      sums[i] = add_tap_products(sums[i], load<Words>(from + i * windows.pixel_stride), weight);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kPixels; ++i) to[i][0] = sums[i];
}

HWY_INLINE void convolve_column(const ByteWindows& windows, int64_t first, int64_t pixels,
                                int64_t channel, Chunk& sums) {
  const std::byte* x = windows.x + first * windows.pixel_stride + channel * sizeof(int32_t);
  const std::byte* weights = windows.weights + channel * kTapGroup;
  const Words bias = bias_of(windows.result, channel);
  int64_t i = 0;
  for (; i + 7 <= pixels; i += 7)
    convolve_pixels<7>(windows, x + i * windows.pixel_stride, weights, bias, &sums[i]);
  // The last few may overlap those before.
  for (; i < pixels && pixels >= 4; i += 4) {
    i = std::min(i, pixels - 4);
    convolve_pixels<4>(windows, x + i * windows.pixel_stride, weights, bias, &sums[i]);
  }
  for (; i < pixels; ++i)
    convolve_pixels<1>(windows, x + i * windows.pixel_stride, weights, bias, &sums[i]);
}

void convolve_depthwise(const ByteWindows& given) {
  constexpr int64_t kPixels = 28;  // The usual widths are multiples of 7.
  const ByteWindows windows = given;
  alignas(sizeof(Words)) Chunk sums;
  for (int64_t first = 0; first < windows.pixels; first += kPixels) {
    const int64_t pixels = std::min(kPixels, windows.pixels - first);
    for (int64_t channel = 0; channel < windows.result.channels; channel += kLanes) {
      convolve_column(windows, first, pixels, channel, sums);
      finish_column(sums, 0, pixels, windows.result, first, channel);
    }
  }
}

// Arithmetic on two tensors.

constexpr int64_t kPairVectors = 64;

void load_terms(const BytePairs::Term& term, int64_t first, int64_t count, Words* to) {
  if (term.is_wide) {
    to[(count - 1) / kLanes] = Words{};
    std::memcpy(to, term.data + first * sizeof(int32_t), count * sizeof(int32_t));
    return;
  }
  // Flipping the first bit makes an int8 a uint8 that is 128 more.
  const Words flip = splat(term.is_signed ? 0x80 : 0);
  const Words zero = plus(splat(term.zero), flip);
  const std::byte* from = term.data + first;
  const int shift = __builtin_ctz(static_cast<uint32_t>(term.factor));
  if (term.rescaling == nullptr) {
    for (int64_t i = 0; i < count; i += kLanes)
      *to++ = Words(UnsignedWords(minus(widen(from + i, count - i) ^ flip, zero)) << shift);
    return;
  }
  const Rescaler rescaler(*term.rescaling, 0);
  for (int64_t i = 0; i < count; i += kLanes)
    *to++ = rescaler.unclamped(
        Words(UnsignedWords(minus(widen(from + i, count - i) ^ flip, zero)) << shift));
}

void combine(const BytePairs& pairs) {
  alignas(sizeof(Words)) std::array<std::array<Words, kPairVectors>, 2> terms;
  const BytePairs::Combiner combiner = pairs.combiner;
  for (int64_t first = 0; first < pairs.count; first += kPairVectors * kLanes) {
    const int64_t count = std::min(kPairVectors * kLanes, pairs.count - first);
    for (int i = 0; i < 2; ++i) load_terms(pairs.terms[i], first, count, terms[i].data());
    const int64_t whole = count / kLanes;
    for (int64_t i = 0; i * kLanes < count; ++i) {
      const Words a = terms[0][i];
      const Words b = terms[1][i];
      terms[0][i] = combiner == BytePairs::Combiner::add        ? plus(a, b)
                    : combiner == BytePairs::Combiner::multiply ? times(a, b)
                                                                : minus(a, b);
    }
    std::byte* to = pairs.to + first;
    narrow(terms[0].data(), 1, whole, *pairs.rescaling, 0, to, kLanes, kLanes);
    if (count % kLanes > 0)
      narrow(&terms[0][whole], 1, 1, *pairs.rescaling, 0, to + whole * kLanes, kLanes,
             count % kLanes);
  }
}

template <class Tile = RowTile>
constexpr ByteFunctions functions_named(const char* name) {
  return {.name = name,
          .lanes = kLanes,
          .panel_width = kPanelWidth,
          .group = kGroup,
          .tap_group = kTapGroup,
          .depth_unit = kGroup,
          .row_unit = 6,
          .staged_size = sizeof(Staged),
          .stages_signed = std::is_signed_v<Staged>,
          .stage = stage,
          .multiply = multiply<multiply_chunk<Tile>>,
          .interleave = interleave,
          .convolve_depthwise = convolve_depthwise,
          .combine = combine,
          .look_up = look_up};
}
