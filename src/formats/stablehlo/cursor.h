// The primitive encodings of MLIR's bytecode.
#pragma once

#include <bit>
#include <utility>

#include "core/check.h"
#include "formats/bytes.h"

namespace rillet::stablehlo {

inline void expect(bool condition, const char* what) {
  if (!condition) fail(ErrorCode::data_loss, "the StableHLO module is damaged: {}", what);
}

class Cursor {
 public:
  explicit Cursor(std::string_view bytes = {}) : reader_(bytes, "the StableHLO module") {}

  std::string_view rest() const { return reader_.rest(); }
  std::string_view take(uint64_t count) { return reader_.take(count); }
  uint8_t byte() { return reader_.fixed<uint8_t>(); }

  /// The first byte's trailing zeros count the bytes that follow it.
  uint64_t number() {
    const uint8_t first = byte();
    if (first == 0) return reader_.fixed<uint64_t>();
    const int more = std::countr_zero(first);
    uint64_t bits = first;
    for (int i = 1; i <= more; ++i) bits |= uint64_t{byte()} << (8U * i);
    return bits >> (more + 1U);
  }

  int64_t signed_number() {
    const uint64_t zigzag = number();
    return static_cast<int64_t>((zigzag >> 1U) ^ (0 - (zigzag & 1U)));
  }

  /// A number with a flag in its lowest bit.
  std::pair<uint64_t, bool> flagged() {
    const uint64_t both = number();
    return {both >> 1U, (both & 1U) != 0};
  }

  /// The length of a list, each of whose items takes at least a byte.
  size_t count() {
    const uint64_t length = number();
    expect(length <= rest().size(), "a list is longer than its section");
    return length;
  }

  std::string_view blob() { return take(number()); }

 private:
  formats::ByteReader reader_;
};

template <class List>
auto& item_at(List& list, uint64_t index) {
  expect(index < list.size(), "an index is outside its table");
  return list[index];
}

}  // namespace rillet::stablehlo
