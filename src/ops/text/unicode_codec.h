// Unicode's encodings, with the choices that TensorFlow offers for malformed text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rillet::ops {

enum class Encoding : uint8_t { ascii, latin1, utf8, utf16be, utf16le, utf32be, utf32le };

/// By a name such as "UTF-8" or "utf-16-be". Throws `unimplemented` for any other encoding.
Encoding encoding_named(std::string_view name);

inline constexpr int32_t kMalformed = -1;

/// Whether a number is a code point that may be encoded.
bool is_scalar_value(int64_t code);
/// Removes the first character from `text`, which must not be empty, and returns its code point.
/// Of malformed text it removes the longest start of a character, and returns `kMalformed`.
int32_t decode_first(std::string_view& text, Encoding encoding);
/// Appends a scalar value in one of the UTF encodings.
void encode(int32_t code, Encoding encoding, std::string& text);

/// The letters of UTF-8 text in lower or upper case. Malformed text is replaced by U+FFFD.
std::string change_case(std::string_view text, bool upper);

}  // namespace rillet::ops
