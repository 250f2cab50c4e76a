// Reading rows by index, for gathers on their own and inside fusions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/sizes.h"
#include "core/array.h"

namespace rillet::cpu {

/// Reads int32 or int64 indices.
class Indices {
 public:
  explicit Indices(DType dtype) : is_wide_(dtype == DType::int64) {}

  int64_t at(const void* data, int64_t i) const {
    return is_wide_ ? static_cast<const int64_t*>(data)[i] : static_cast<const int32_t*>(data)[i];
  }

 private:
  bool is_wide_;
};

/// Copies a few bytes as quickly as many.
void copy_row(std::byte* to, const std::byte* from, int64_t bytes);

/// The result of an `ir::Opcode::gather`, any part of which can be made alone.
class Picker {
 public:
  Picker(const Type& x, const Type& indices);

  int64_t row_bytes() const { return row_bytes_; }
  /// Writes these bytes of the result to `to`.
  void copy(const std::byte* x, const std::byte* indices, Range bytes, std::byte* to) const;
  /// Where they are in x, if they are part of one row there. Otherwise null.
  const std::byte* find(const std::byte* x, const std::byte* indices, Range bytes) const;

 private:
  const std::byte* row(const std::byte* x, const std::byte* indices, int64_t number) const;
  void copy_part(const std::byte* x, const std::byte* indices, Range bytes, std::byte* to) const;

  int64_t index_bytes_;
  int64_t tables_per_batch_;
  int64_t table_rows_;
  int64_t picks_;
  int64_t row_bytes_;
};

}  // namespace rillet::cpu
