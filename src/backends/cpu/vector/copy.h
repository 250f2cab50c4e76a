// Moving elements, of which only the size matters.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rillet::cpu {

/// A matrix of elements to copy. Strides are in bytes, and those of the source may be any.
struct MatrixCopy {
  const std::byte* from;
  std::byte* to;
  int64_t rows;
  int64_t columns;
  int64_t from_row_stride;
  int64_t from_column_stride;
  int64_t to_row_stride;
  int64_t to_column_stride;
};

struct CopyFunctions {
  /// Has fast paths for dense rows, rows that repeat one element, and transposes.
  void (*copy)(const MatrixCopy& matrix) = nullptr;
  /// Repeats one element, with stores that bypass the cache.
  void (*stream_fill)(const std::byte* element, std::byte* to, int64_t count) = nullptr;
};

/// For elements of 1, 2, 4 or 8 bytes. Those of 16 have only `copy`.
CopyFunctions find_copy_functions(size_t element_bytes);

}  // namespace rillet::cpu
