// The integer encodings and the checksum that TensorFlow's binary files share.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace rillet::formats {

static_assert(std::endian::native == std::endian::little, "files are read without swapping bytes");

/// Reads from the front of some bytes, and throws `data_loss` at their end.
class ByteReader {
 public:
  /// `source` names the bytes in that error.
  ByteReader(std::string_view bytes, std::string_view source) : rest_(bytes), source_(source) {}

  std::string_view rest() const { return rest_; }
  std::string_view take(uint64_t count);
  uint64_t varint();
  /// A little-endian number.
  template <class T>
  T fixed() {
    T value{};
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  std::string_view rest_;
  std::string_view source_;
};

template <class T>
std::string_view bytes_of(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(T)};
}

void append_varint(uint64_t number, std::string& bytes);

/// A running CRC-32C.
class Checksum {
 public:
  Checksum& add(std::string_view bytes);
  /// The form in which it is stored: rotated and offset, since a CRC of data that holds its own CRC
  /// would be constant.
  uint32_t masked() const { return std::rotr(~state_, 15) + 0xa282ead8U; }

 private:
  uint32_t state_ = ~0U;
};

}  // namespace rillet::formats
