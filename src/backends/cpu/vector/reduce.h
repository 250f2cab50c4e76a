#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ir/module.h"

namespace rillet::cpu {

/// Reductions of a matrix with at least one element. They touch nothing outside it.
struct ReduceFunctions {
  /// Gives one result for each of the dense rows.
  void (*along_rows)(const std::byte* x, int64_t rows, int64_t width, std::byte* result) = nullptr;
  /// Gives one result for each column, joined with what `result` holds if `accumulate`.
  /// Rows are `stride` elements apart.
  void (*down_columns)(const std::byte* x, int64_t rows, int64_t width, int64_t stride,
                       std::byte* result, bool accumulate) = nullptr;
  /// Joins each of the dense rows, in order, to the row of `result` that it names, unless that is
  /// -1.
  void (*into_rows)(const std::byte* x, std::span<const int64_t> rows, int64_t width,
                    std::byte* result) = nullptr;
  /// The first two for the products of two matrices that are laid out alike. Only sums of floats
  /// and doubles have these.
  void (*products_along_rows)(const std::byte* x, const std::byte* y, int64_t rows, int64_t width,
                              std::byte* result) = nullptr;
  void (*products_down_columns)(const std::byte* x, const std::byte* y, int64_t rows, int64_t width,
                                std::byte* result, bool accumulate) = nullptr;

  explicit operator bool() const { return along_rows != nullptr; }
};

/// Empty if there are none for this combiner and dtype.
ReduceFunctions find_reduce_functions(ir::ScalarOp combiner, DType dtype);

}  // namespace rillet::cpu
