#include "backends/cpu/vector/gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/gemm.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/panel-inl.h"
#include "backends/cpu/vector/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

// Two multiply-adds start in each cycle and take four, so a tile needs eight sums.
constexpr int kFewestSums = 8;

template <class T>
class Gemm {
 public:
  static constexpr int64_t kPanelWidth = kPanelVectors * kLanes<T>;

  /// A tile's rows of A stay in the first cache while the panels of B stream from the second.
  static void multiply(const BlockProduct& p) {
    // Tiles of nearly equal height, as a low one has too few sums to keep the processor busy.
    const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;
    const int64_t height = tiles == 1 ? p.rows : p.rows / tiles;
    const int64_t taller = p.rows - height * tiles;
    // The bands share the fetching of the next block. A single one leaves it to the processor.
    const bool fetches = p.next_b != 0 && tiles > 1;
    const int64_t run =
        fetches ? std::max<int64_t>(tiles * kCacheLine / p.b_row_stride, 4) : p.depth;
    const int64_t share = fetches ? (p.depth + run - 1) / run * kCacheLine : 0;
    Band band{.finisher = Finisher<T>(p.finish), .run = run, .ahead = fetches ? p.next_b : 0};
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t rows = height + (tile < taller ? 1 : 0);
      multiply_band(p, band, rows);
      band.row += rows;
      band.ahead += share;
    }
    if (p.columns % kLanes<T> != 0) multiply_ragged_panel(p);
  }

  static void pack(const Packing& p) {
    constexpr int64_t kStrip = 16;  // Values of k that share cache lines if k is the dense axis.
    for (int64_t k = 0; k < p.depth; k += kStrip) {
      const int64_t depth = std::min(kStrip, p.depth - k);
      std::byte* to = p.to + k * p.width * kSize;
      // Rows that are far apart defeat the processor's own prefetching.
      const int64_t ahead = k + kStrip < p.depth ? p.from.depth[k + kStrip] - p.from.depth[k] : 0;
      for (int64_t line = 0; line < p.lines; line += p.width, to += p.panel_stride) {
        pack_strip({p.from.data, p.from.lines + line, p.from.depth + k},
                   std::min(p.width, p.lines - line), depth, as<T>(to), p.width, ahead);
      }
    }
  }

  static HWY_FLATTEN void store(const WaitingSums& p) {
    const Finisher<T> finisher(p.finish);
    T* const c = as<T>(p.c);
    const int64_t stride = p.c_row_stride / kSize;
    const auto sum_at = [&](auto d, int64_t row, int64_t i) HWY_ATTR {
      const auto sum = hn::LoadU(d, as<T>(p.sums + row * p.row_stride) + i);
      return p.accumulates ? hn::Add(sum, hn::LoadU(d, c + row * stride + i)) : sum;
    };
    const int64_t whole = p.columns / kPanelWidth * kPanelWidth;
    for (int64_t row = 0; row < p.rows; ++row) {
      for (int64_t column = 0; column < whole; column += kPanelWidth) {
        Sums<1, kPanelVectors> sums;
        const auto each = [&](const auto& body) HWY_ATTR {
          for_each_sum<1, kPanelVectors>(sums, [&](V& sum, int /*r*/, int64_t i) HWY_ATTR {
            body(sum, column + i, row * stride + column + i);
          });
        };
        each([&](V& sum, int64_t i, int64_t /*index*/) HWY_ATTR { sum = sum_at(D(), row, i); });
        finisher.store_each(D(), c, each);
      }
      for_each_vector<T>(whole, p.columns, [&](auto d, int64_t i) HWY_ATTR {
        finisher.store(d, sum_at(d, row, i), i, c, row * stride + i);
      });
    }
  }

 private:
  using D = Tag<T>;
  using V = hn::Vec<D>;
  /// A row of tiles. For each `run` of k, a tile fetches a line, from `ahead` bytes past its panel
  /// on.
  struct Band {
    Finisher<T> finisher;
    int64_t row = 0;
    int64_t run = INT64_MAX;
    int64_t ahead = 0;
  };
  using Tiles = void (*)(const BlockProduct&, const Band&, int64_t first_panel, int64_t end_panel);
  template <int kRows, int kVectors>
  using Sums = std::array<std::array<V, kVectors>, kRows>;
  static constexpr int64_t kSize = sizeof(T);

  static HWY_INLINE void multiply_band(const BlockProduct& p, const Band& band, int64_t rows) {
    const int64_t whole_panels = p.columns / kPanelWidth;
    const int64_t rest = p.columns % kPanelWidth;
    int64_t panel = 0;
    if (rows == 1) panel = wide_tiles<1, kFewestSums>(p, band, panel, whole_panels);
    if (rows == 1) panel = wide_tiles<1, kFewestSums / 2>(p, band, panel, whole_panels);
    if (rows == 2) panel = wide_tiles<2, kFewestSums / 2>(p, band, panel, whole_panels);
    if (panel < whole_panels) find_tiles(rows, kPanelVectors)(p, band, panel, whole_panels);
    if (rest != 0 && rest % kLanes<T> == 0)
      find_tiles(rows, rest / kLanes<T>)(p, band, whole_panels, whole_panels + 1);
  }

  /// Few rows take several panels at once. Gives the first panel that is left.
  template <int kRows, int kVectors>
  static HWY_INLINE int64_t wide_tiles(const BlockProduct& p, const Band& band, int64_t first,
                                       int64_t panels) {
    constexpr int64_t kPanels = kVectors / kPanelVectors;
    const int64_t end = panels / kPanels * kPanels;
    if (first < end) tiles<kRows, kVectors>(p, band, first, end);
    return end;
  }

  static HWY_INLINE V multiply_add(V a, V b, V sum) {
    if constexpr (std::is_integral_v<T>) {
      return hn::Add(hn::Mul(a, b), sum);
    } else {
      return hn::MulAdd(a, b, sum);
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void add_products(const std::array<const std::byte*, kRows>& a, int64_t offset,
                                      const std::byte* b, int64_t panel_stride,
                                      Sums<kRows, kVectors>& sums) {
    std::array<V, kVectors> weights;
    RILLET_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const T* panel = as<T>(b + v / kPanelVectors * panel_stride);
      weights[v] = hn::LoadU(D(), panel + v % kPanelVectors * kLanes<T>);
    }
    RILLET_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const V element = hn::Set(D(), *as<T>(a[r] + offset));
      RILLET_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add(element, weights[v], sums[r][v]);
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void accumulate(const BlockProduct& p, const Band& band,
                                    const std::array<const std::byte*, kRows>& a,
                                    const std::byte* b, Sums<kRows, kVectors>& sums) {
    const int64_t row_stride = p.b_row_stride;
    const int64_t panel_stride = p.b_panel_stride;
    const int64_t* const last = p.a.depth + p.depth;
    int64_t ahead = band.ahead + reinterpret_cast<intptr_t>(b);
    for (const int64_t* k = p.a.depth; k != last; ahead += kCacheLine) {
      prefetch(nullptr, ahead);
      // Not unrolled: g++ would give the sums other registers in each copy, and spill some.
      for (const int64_t* const end = k + std::min(band.run, last - k); k != end; ++k) {
        add_products<kRows, kVectors>(a, *k, b, panel_stride, sums);
        b += row_stride;
      }
    }
  }

  /// Calls `body(sum, row, column)` for each vector of a tile.
  template <int kRows, int kVectors, class Body>
  static HWY_INLINE void for_each_sum(Sums<kRows, kVectors>& sums, const Body& body) {
    RILLET_UNROLL
    for (int r = 0; r < kRows; ++r) {
      RILLET_UNROLL
      for (int v = 0; v < kVectors; ++v) body(sums[r][v], r, v * kLanes<T>);
    }
  }

  /// Computes the tiles of `kRows` rows in a range of panels.
  template <int kRows, int kVectors>
  static HWY_FLATTEN void tiles(const BlockProduct& p, const Band& band, int64_t first_panel,
                                int64_t end_panel) {
    constexpr int64_t kPanels = (kVectors + kPanelVectors - 1) / kPanelVectors;
    std::array<const std::byte*, kRows> a;
    RILLET_UNROLL
    for (int r = 0; r < kRows; ++r) a[r] = p.a.data + p.a.lines[band.row + r];
    const int64_t stride = p.c_row_stride / kSize;
    for (int64_t panel = first_panel; panel < end_panel; panel += kPanels) {
      Sums<kRows, kVectors> sums;
      const auto each = [&](const auto& body)
                            HWY_ATTR { for_each_sum<kRows, kVectors>(sums, body); };
      each([](V& sum, int /*r*/, int64_t /*i*/) HWY_ATTR { sum = hn::Zero(D()); });
      accumulate<kRows, kVectors>(p, band, a, p.b + panel * p.b_panel_stride, sums);

      const int64_t column = panel * kPanelWidth;
      const int64_t corner = band.row * stride + column;
      T* const c = as<T>(p.c);
      if (p.accumulates) {
        each([&](V& sum, int r, int64_t i)
                 HWY_ATTR { sum = hn::Add(sum, hn::LoadU(D(), c + corner + r * stride + i)); });
      }
      band.finisher.store_each(D(), c, [&](const auto& body) HWY_ATTR {
        each([&](V& sum, int r, int64_t i)
                 HWY_ATTR { body(sum, column + i, corner + r * stride + i); });
      });
    }
  }

  template <size_t... kIndex>
  static constexpr std::array<Tiles, sizeof...(kIndex)> all_tiles(
      std::index_sequence<kIndex...> /*indices*/) {
    return {tiles<kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
  }

  static Tiles find_tiles(int64_t rows, int64_t vectors) {
    static constexpr auto kAll = all_tiles(std::make_index_sequence<kTileRows * kPanelVectors>());
    return kAll[(rows - 1) * kPanelVectors + vectors - 1];
  }

  /// The last columns, if they end within a vector, go through a buffer.
  static HWY_FLATTEN void multiply_ragged_panel(const BlockProduct& p) {
    constexpr int64_t kRows = 8 * kTileRows;
    std::array<T, kRows * kPanelWidth> buffer;
    const int64_t column = p.columns / kPanelWidth * kPanelWidth;
    const int64_t columns = p.columns - column;
    BlockProduct whole = p;
    whole.b += column / kPanelWidth * p.b_panel_stride;
    whole.c = reinterpret_cast<std::byte*>(buffer.data());
    whole.c_row_stride = kPanelWidth * kSize;
    whole.accumulates = false;
    for (int64_t first = 0; first < p.rows; first += kRows, whole.a.lines += kRows) {
      const int64_t rows = std::min(kRows, p.rows - first);
      for (Band band{Finisher<T>(Finish())}; band.row < rows; band.row += kTileRows)
        find_tiles(std::min(kTileRows, rows - band.row), columns / kLanes<T> + 1)(whole, band, 0,
                                                                                  1);
      const int64_t corner = first * p.c_row_stride + column * kSize;
      store({whole.c, whole.c_row_stride, rows, columns, p.c + corner, p.c_row_stride,
             p.accumulates, p.finish.at(column * kSize, corner)});
    }
  }

  static bool is_dense(const int64_t* offsets, int64_t count) {
    int64_t differences = 0;
    for (int64_t i = 1; i < count; ++i) differences |= offsets[i] - offsets[0] - i * kSize;
    return differences == 0;
  }

  static void pack_strip(IndexedMatrix from, int64_t lines, int64_t depth, T* to, int64_t width,
                         int64_t ahead) {
    if (lines < width) fill_run(T{0}, to, depth * width);
    if (is_dense(from.lines, lines)) {
      const std::byte* first = from.data + from.lines[0];
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t byte = 0; byte < lines * kSize; byte += kCacheLine)
          prefetch(first + from.depth[k], ahead + byte);
        copy_run(as<T>(first + from.depth[k]), to + k * width, lines);
      }
      return;
    }
    int64_t line = 0;
    if (depth % 4 == 0 && is_dense(from.depth, depth)) {
      for (; line + 4 <= lines; line += 4) {
        const int64_t* at = from.lines + line;
        RILLET_UNROLL
        for (int i = 0; i < 4; ++i) prefetch(from.data + from.depth[0], at[i] + 2 * ahead);
        for (int64_t k = 0; k < depth; k += 4) {
          const std::byte* data = from.data + from.depth[k];
          transpose_4x4<T>({data + at[0], data + at[1], data + at[2], data + at[3]},
                           reinterpret_cast<std::byte*>(to + k * width + line), width * kSize);
        }
      }
    }
    for (; line < lines; ++line) {
      const std::byte* data = from.data + from.lines[line];
      for (int64_t k = 0; k < depth; ++k) to[k * width + line] = *as<T>(data + from.depth[k]);
    }
  }
};

template <class T>
constexpr GemmFunctions kFunctions = {kLanes<T>, Gemm<T>::kPanelWidth, Gemm<T>::multiply,
                                      Gemm<T>::pack, Gemm<T>::store};

}  // namespace

GemmFunctions find_gemm(DType dtype) {
  // Without a sign the bits are the same, and wrapping around is defined.
  if (dtype == DType::int32) return kFunctions<uint32_t>;
  if (dtype == DType::int64) return kFunctions<uint64_t>;
  return dtype == DType::float32 ? kFunctions<float> : kFunctions<double>;
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

GemmFunctions find_gemm_functions(DType dtype) { return RILLET_DISPATCH(find_gemm)(dtype); }

}  // namespace rillet::cpu
#endif
