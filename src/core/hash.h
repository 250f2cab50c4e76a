#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "core/array.h"

namespace rillet {

/// Accumulates a hash for in-memory tables. It is not stable between builds.
class Hasher {
 public:
  Hasher& add(uint64_t word) {
    state_ = (state_ ^ word) * 0x9E3779B97F4A7C15U;
    state_ ^= state_ >> 32U;
    return *this;
  }
  Hasher& add(std::string_view bytes) { return add(std::hash<std::string_view>()(bytes)); }
  Hasher& add(const Shape& shape) {
    for (const int64_t size : shape) add(size);
    return add(shape.rank());
  }
  Hasher& add(const Type& type) { return add(static_cast<uint64_t>(type.dtype)).add(type.shape); }

  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 1;
};

}  // namespace rillet
