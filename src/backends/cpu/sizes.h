// Arithmetic for cutting work into pieces, and scratch memory into parts.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/memory.h"
#include "rillet/dtype.h"

namespace rillet::cpu {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) {
  return divide_up(a, multiple) * multiple;
}

inline int64_t element_bytes(DType dtype) { return static_cast<int64_t>(size_of(dtype)); }

struct Range {
  int64_t begin;
  int64_t end;
  int64_t size() const { return end - begin; }
};

/// [0, size) in `count` nearly equal pieces that begin at multiples of `unit`.
struct Pieces {
  int64_t size = 1;
  int64_t unit = 1;
  int64_t count = 1;

  /// As few as there can be with at most `longest` elements each, which is a multiple of `unit`.
  static Pieces at_most(int64_t longest, int64_t size, int64_t unit = 1) {
    return {size, unit, divide_up(size, longest)};
  }

  int64_t units() const { return divide_up(size, unit); }
  int64_t longest() const { return divide_up(units(), count) * unit; }
  Range operator[](int64_t index) const {
    if (count == 1) return {0, size};
    const int64_t end = index + 1 == count ? size : units() * (index + 1) / count * unit;
    return {units() * index / count * unit, end};
  }
};

/// Hands out aligned places in a block of memory that does not exist yet.
class ScratchLayout {
 public:
  int64_t reserve(int64_t bytes) {
    const int64_t offset = bytes_;
    bytes_ += round_up(bytes, kBufferAlignment);
    return offset;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace rillet::cpu
