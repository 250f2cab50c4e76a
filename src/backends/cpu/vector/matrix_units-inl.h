// The loops of matrix_units.h, written on a type that has the instructions, so that tests can run
// them on a model of those. A file includes this in a namespace of its own.

/// Fetches the share of `ahead` that goes with one step of one vector of columns.
inline void fetch_share(const GroupProduct& p, int64_t step, int64_t vector) {
  for (int64_t line = 0; line < 4; ++line)
    __builtin_prefetch(p.ahead + ((vector * p.steps + step) * 4 + line) * kTileRowBytes, 0, 2);
}

/// Of AMX's eight tiles, 0 to 3 hold sums, 4 and 5 rows of A, and 6 and 7 columns of B.
template <class Amx, bool kTall, bool kWide>
void multiply_tiles(const GroupProduct& p, int64_t vector) {
  const int64_t b_stride = p.vectors * kTileRowBytes;
  const std::byte* a = p.a;
  const std::byte* b = p.b + vector * kTileRowBytes;
  Amx::template zero<0>();
  Amx::template zero<1>();
  Amx::template zero<2>();
  Amx::template zero<3>();
  for (int64_t step = 0; step < p.steps; ++step, a += p.a_step_stride, b += kTileSide * b_stride) {
    Amx::template load<4>(a, p.a_row_stride);
    Amx::template load<6>(b, b_stride);
    Amx::template add_products<0, 4, 6>();
    fetch_share(p, step, vector);
    if constexpr (kWide) {
      Amx::template load<7>(b + kTileRowBytes, b_stride);
      Amx::template add_products<1, 4, 7>();
      fetch_share(p, step, vector + 1);
    }
    if constexpr (kTall) {
      Amx::template load<5>(a + kTileSide * p.a_row_stride, p.a_row_stride);
      Amx::template add_products<2, 5, 6>();
      if constexpr (kWide) Amx::template add_products<3, 5, 7>();
    }
  }
  constexpr int64_t kStride = 4 * kUnitColumns;
  std::byte* const sums = p.sums + vector * kTileRowBytes;
  Amx::template store<0>(sums, kStride);
  if constexpr (kWide) Amx::template store<1>(sums + kTileRowBytes, kStride);
  if constexpr (kTall) Amx::template store<2>(sums + kTileSide * kStride, kStride);
  if constexpr (kTall && kWide)
    Amx::template store<3>(sums + kTileSide * kStride + kTileRowBytes, kStride);
}

template <class Amx>
void multiply_by_tiles(const GroupProduct& p) {
  for (int64_t vector = 0; vector < p.vectors; vector += 2) {
    const bool is_wide = vector + 1 < p.vectors;
    if (p.rows > kTileSide) {
      (is_wide ? multiply_tiles<Amx, true, true> : multiply_tiles<Amx, true, false>)(p, vector);
    } else {
      (is_wide ? multiply_tiles<Amx, false, true> : multiply_tiles<Amx, false, false>)(p, vector);
    }
  }
}

template <class Avx, int kRows, int kVectors>
void multiply_vectors(const GroupProduct& p, int64_t first_row) {
  // NOLINTBEGIN(modernize-avoid-c-arrays): they stay in registers.
  typename Avx::Vector sums[kRows][kVectors] = {};
  typename Avx::Vector weights[kVectors];
  // NOLINTEND(modernize-avoid-c-arrays)
  const std::byte* b = p.b;
  for (int64_t step = 0; step < p.steps; ++step) {
    const std::byte* a = p.a + first_row * p.a_row_stride + step * p.a_step_stride;
    fetch_share(p, step, first_row / (kUnitRows / 4));
    for (int64_t group = 0; group < kTileSide; ++group, a += 4, b += kVectors * kTileRowBytes) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) weights[v] = Avx::load(b + v * kTileRowBytes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const typename Avx::Vector left = Avx::splat(a + row * p.a_row_stride);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          sums[row][v] = Avx::add_products(sums[row][v], left, weights[v]);
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    Avx::store(
        sums[i / kVectors][i % kVectors],
        p.sums + (first_row + i / kVectors) * 4 * kUnitColumns + i % kVectors * kTileRowBytes);
  }
}

template <class Avx, int kVectors>
void multiply_bands(const GroupProduct& p) {
  int64_t row = 0;
  // Eight rows are better as two bands of four.
  for (; row + 6 <= p.rows && row + 8 != p.rows; row += 6)
    multiply_vectors<Avx, 6, kVectors>(p, row);
  for (; row + 4 <= p.rows; row += 4) multiply_vectors<Avx, 4, kVectors>(p, row);
  for (; row < p.rows; ++row) multiply_vectors<Avx, 1, kVectors>(p, row);
}

template <class Avx>
void multiply_by_vectors(const GroupProduct& p) {
  constexpr std::array kByWidth = {multiply_bands<Avx, 1>, multiply_bands<Avx, 2>,
                                   multiply_bands<Avx, 3>, multiply_bands<Avx, 4>};
  kByWidth[p.vectors - 1](p);
}
