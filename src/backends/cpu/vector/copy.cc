#include "backends/cpu/vector/copy.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/vector/copy.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

template <int64_t kSize>
void copy_each(const MatrixCopy m, int64_t first_row, int64_t first_column) {
  for (int64_t row = first_row; row < m.rows; ++row) {
    const std::byte* from = m.from + row * m.from_row_stride;
    std::byte* to = m.to + row * m.to_row_stride;
    for (int64_t i = first_column; i < m.columns; ++i) {
      std::memcpy(to + i * m.to_column_stride, from + i * m.from_column_stride, kSize);
    }
  }
}

/// No vector has lanes of 16 bytes.
void copy_wide_elements(const MatrixCopy& matrix) { copy_each<16>(matrix, 0, 0); }

template <class Bits>
struct Copier {
  static constexpr int64_t kSize = sizeof(Bits);

  static HWY_INLINE Bits read(const std::byte* from) {
    Bits bits;
    std::memcpy(&bits, from, kSize);
    return bits;
  }

  /// Sizes are multiples of 4.
  static HWY_INLINE void transpose_box(const std::byte* from, int64_t step, int64_t rows,
                                       int64_t columns, std::byte* to, int64_t to_stride) {
    for (int64_t column = 0; column < columns; column += 4) {
      for (int64_t row = 0; row < rows; row += 4) {
        const std::byte* first = from + column * step + row * kSize;
        transpose_4x4<Bits>({first, first + step, first + 2 * step, first + 3 * step},
                            to + row * to_stride + column * kSize, to_stride);
      }
    }
  }

  static void transpose(MatrixCopy m) {
    constexpr int64_t kStrip = 16;  // Rows that share the cache lines of the source.
    constexpr int64_t kBox = 32;
    const int64_t rows = m.rows / 4 * 4;
    const int64_t columns = m.columns / 4 * 4;
    const int64_t step = m.from_column_stride;
    // Such rows fall into few sets of the cache, and would evict each other's unfinished lines.
    const bool rows_collide = m.to_row_stride % 2048 == 0;
    for (int64_t strip = 0; strip < rows; strip += kStrip) {
      const int64_t height = std::min(kStrip, rows - strip);
      const std::byte* from = m.from + strip * kSize;
      std::byte* to = m.to + strip * m.to_row_stride;
      int64_t done = 0;
      for (; rows_collide && done + kBox <= columns; done += kBox) {
        std::array<Bits, kStrip * kBox> box;
        transpose_box(from + done * step, step, height, kBox,
                      reinterpret_cast<std::byte*>(box.data()), kBox * kSize);
        for (int64_t row = 0; row < height; ++row) {
          copy_run(&box[row * kBox], as<Bits>(to + row * m.to_row_stride) + done, kBox);
        }
      }
      transpose_box(from + done * step, step, height, columns - done, to + done * kSize,
                    m.to_row_stride);
    }
    copy_each<kSize>(m, rows, 0);
    m.rows = rows;
    copy_each<kSize>(m, 0, columns);
  }

  /// Gives how many rows it filled, with this many vectors each. They may reach into the next row.
  template <int64_t kVectors>
  static int64_t fill_short_rows(const MatrixCopy& matrix) {
    const MatrixCopy m = matrix;
    const Tag<Bits> d;
    const int64_t rows = m.rows - (kVectors * kLanes<Bits> - 1) / m.columns;
    for (int64_t row = 0; row < rows; ++row) {
      const auto repeated = hn::Set(d, read(m.from + row * m.from_row_stride));
      RILLET_UNROLL
      for (int64_t i = 0; i < kVectors; ++i) {
        hn::StoreU(repeated, d, as<Bits>(m.to) + row * m.columns + i * kLanes<Bits>);
      }
    }
    return std::max<int64_t>(rows, 0);
  }

  static HWY_INLINE void fill_rows(const MatrixCopy& m) {
    int64_t row = 0;
    if (m.to_row_stride == m.columns * kSize && m.columns <= 4 * kLanes<Bits>) {
      row = m.columns <= kLanes<Bits>       ? fill_short_rows<1>(m)
            : m.columns <= 2 * kLanes<Bits> ? fill_short_rows<2>(m)
                                            : fill_short_rows<4>(m);
    }
    for (; row < m.rows; ++row) {
      fill_run(read(m.from + row * m.from_row_stride), as<Bits>(m.to + row * m.to_row_stride),
               m.columns);
    }
  }

  static HWY_INLINE bool repeats_short_row(const MatrixCopy& m) {
    return m.from_row_stride == 0 && m.to_row_stride == m.columns * kSize &&
           m.columns < 4 * kLanes<Bits> && m.rows > 2 * kLanes<Bits>;
  }

  /// As many rows as there are lanes are whole vectors, which are then copied on.
  static void repeat_row(const MatrixCopy m) {
    Bits* const to = as<Bits>(m.to);
    const int64_t period = m.columns * kLanes<Bits>;
    const int64_t size = m.columns * m.rows;
    for (int64_t i = 0; i < period; i += m.columns) copy_run(as<Bits>(m.from), to + i, m.columns);
    for (int64_t i = period; i < size; i += period)
      copy_run(to, to + i, std::min(period, size - i));
  }

  static void copy(const MatrixCopy& matrix) {
    const MatrixCopy m = matrix;  // Which no store can change.
    const bool dense = m.to_column_stride == kSize;
    if (dense && m.from_column_stride == kSize && repeats_short_row(m)) {
      repeat_row(m);
    } else if (dense && m.from_column_stride == kSize) {
      for (int64_t row = 0; row < m.rows; ++row) {
        copy_run(as<Bits>(m.from + row * m.from_row_stride), as<Bits>(m.to + row * m.to_row_stride),
                 m.columns);
      }
    } else if (dense && m.from_column_stride == 0) {
      fill_rows(m);
    } else if (dense && m.from_row_stride == kSize) {
      transpose(m);
    } else {
      copy_each<kSize>(m, 0, 0);
    }
  }

  static void stream_fill(const std::byte* element, std::byte* address, int64_t count) {
    const Tag<Bits> d;
    const Bits bits = read(element);
    Bits* to = as<Bits>(address);
    // Streaming stores must be aligned.
    const auto is_aligned = [](const Bits* place) {
      return reinterpret_cast<uintptr_t>(place) % (kLanes<Bits> * kSize) == 0;
    };
    for (; count > 0 && !is_aligned(to); --count) *to++ = bits;
    for (; count >= kLanes<Bits>; count -= kLanes<Bits>, to += kLanes<Bits>) {
      hn::Stream(hn::Set(d, bits), d, to);
    }
    fill_run(bits, to, count);
    hwy::FlushStream();
  }

  static constexpr CopyFunctions kFunctions = {copy, stream_fill};
};

}  // namespace

CopyFunctions find_copier(size_t element_bytes) {
  if (element_bytes == 16) return {copy_wide_elements};
  if (element_bytes == 1) return Copier<uint8_t>::kFunctions;
  if (element_bytes == 2) return Copier<uint16_t>::kFunctions;
  return element_bytes == 4 ? Copier<uint32_t>::kFunctions : Copier<uint64_t>::kFunctions;
}

}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

CopyFunctions find_copy_functions(size_t element_bytes) {
  return RILLET_DISPATCH(find_copier)(element_bytes);
}

}  // namespace rillet::cpu
#endif
