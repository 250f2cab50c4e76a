#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace rillet::cpu {

/// Arithmetic of a sum with one number for each channel, which is the second operand.
enum class ChannelOp : uint8_t { add, subtract, multiply, divide };

/// What a kernel does to its whole sums while they are in registers: it applies the `ops` in order,
/// adds an addend that is laid out as the result and may be its memory, and clamps. Each step
/// rounds as it would on its own.
struct Finish {
  std::span<const ChannelOp> ops = {};
  /// The operand of each op, and the bytes from there to the first channel.
  const void* const* vectors = nullptr;
  int64_t vector_offset = 0;
  const std::byte* addend = nullptr;
  bool clamps = false;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();

  /// The same for a part of the result, given the bytes to its first channel and first element.
  Finish at(int64_t channel_offset, int64_t result_offset) const {
    Finish part = *this;
    part.vector_offset += channel_offset;
    if (addend != nullptr) part.addend += result_offset;
    return part;
  }
};

}  // namespace rillet::cpu
