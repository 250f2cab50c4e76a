#include "formats/bytes.h"

#include <isa-l/crc.h>

#include "formats/file.h"

namespace rillet::formats {

std::string_view ByteReader::take(uint64_t count) {
  require_intact(count <= rest_.size(), source_, "{} bytes are needed where only {} are left",
                 count, rest_.size());
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t ByteReader::varint() {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    require_intact(shift < 64, source_, "a number has more than 64 bits");
    const uint64_t byte = fixed<uint8_t>();
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
}

void append_varint(uint64_t number, std::string& bytes) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<char>(number | 0x80));
  bytes.push_back(static_cast<char>(number));
}

Checksum& Checksum::add(std::string_view bytes) {
  constexpr size_t kLongestPiece = size_t{1} << 30;  // ISA-L takes the length as an int.
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kLongestPiece);
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(piece.data()));
    state_ = crc32_iscsi(data, static_cast<int>(piece.size()), state_);
    bytes.remove_prefix(piece.size());
  }
  return *this;
}

}  // namespace rillet::formats
