#include "ops/text/unicode_codec.h"

#include <array>
#include <locale>

#include "core/check.h"

namespace rillet::ops {
namespace {

constexpr int32_t kHighSurrogates = 0xD800;
constexpr int32_t kLowSurrogates = 0xDC00;
constexpr int32_t kSurrogatesEnd = 0xE000;
constexpr int32_t kSecondPlane = 0x10000;

/// Removes a number of `size` bytes, or what is left of one.
int64_t take_unit(std::string_view& text, size_t size, bool big_endian) {
  const std::string_view bytes = text.substr(0, size);
  text.remove_prefix(bytes.size());
  if (bytes.size() < size) return kMalformed;
  int64_t unit = 0;
  for (size_t i = 0; i < size; ++i) {
    unit = unit * 256 + static_cast<uint8_t>(bytes[big_endian ? i : size - 1 - i]);
  }
  return unit;
}

int64_t decode_utf8(std::string_view& text) {
  const int64_t lead = take_unit(text, 1, true);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return kMalformed;
  const int trail = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  // The range of the second byte rules out overlong forms, surrogates and codes past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  int64_t code = lead % (0x40 >> trail);
  for (int i = 0; i < trail; ++i, low = 0x80, high = 0xBF) {
    const int next = text.empty() ? 0 : static_cast<uint8_t>(text[0]);
    if (next < low || next > high) return kMalformed;
    code = code * 0x40 + take_unit(text, 1, true) % 0x40;
  }
  return code;
}

int64_t decode_utf16(std::string_view& text, bool big_endian) {
  const int64_t first = take_unit(text, 2, big_endian);
  if (first < kHighSurrogates || first >= kLowSurrogates) return first;
  std::string_view rest = text;
  const int64_t second = take_unit(rest, 2, big_endian);
  if (second < kLowSurrogates || second >= kSurrogatesEnd) return kMalformed;
  text = rest;
  return kSecondPlane + (first - kHighSurrogates) * 0x400 + (second - kLowSurrogates);
}

void put_unit(int32_t unit, int size, bool big_endian, std::string& text) {
  for (int i = 0; i < size; ++i) {
    text += static_cast<char>(unit >> (8 * (big_endian ? size - 1 - i : i)));
  }
}

void encode_utf8(int32_t code, std::string& text) {
  const int trail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < kSecondPlane ? 2 : 3;
  text += static_cast<char>((trail == 0 ? 0 : 0xFF80 >> trail) | (code >> (6 * trail)));
  for (int i = trail - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

/// The common letters whose other case is several letters. The C library maps only one to one.
std::string_view expansion_of(wchar_t letter, bool upper) {
  if (!upper) return letter == L'İ' ? "i\u0307" : "";
  constexpr std::wstring_view kLetters = L"ßŉǰΐΰևﬀﬁﬂﬃﬄﬅﬆ";
  constexpr std::array<std::string_view, kLetters.size()> kUpper = {"SS",
                                                                    "\u02BCN",
                                                                    "J\u030C",
                                                                    "\u0399\u0308\u0301",
                                                                    "\u03A5\u0308\u0301",
                                                                    "ԵՒ",
                                                                    "FF",
                                                                    "FI",
                                                                    "FL",
                                                                    "FFI",
                                                                    "FFL",
                                                                    "ST",
                                                                    "ST"};
  const size_t place = kLetters.find(letter);
  return place == std::wstring_view::npos ? "" : kUpper[place];
}

}  // namespace

Encoding encoding_named(std::string_view name) {
  std::string plain;
  for (const char letter : name) {
    if (letter != '-' && letter != '_') plain += std::tolower(letter, std::locale::classic());
  }
  if (plain == "utf8") return Encoding::utf8;
  if (plain == "utf16be") return Encoding::utf16be;
  if (plain == "utf16le") return Encoding::utf16le;
  if (plain == "utf32be") return Encoding::utf32be;
  if (plain == "utf32le") return Encoding::utf32le;
  if (plain == "usascii" || plain == "ascii") return Encoding::ascii;
  if (plain == "iso88591" || plain == "latin1") return Encoding::latin1;
  fail(ErrorCode::unimplemented,
       "the encoding must be UTF-8, UTF-16 or UTF-32 with BE or LE, ASCII or Latin-1, got '{}'",
       name);
}

bool is_scalar_value(int64_t code) {
  return (code >= 0 && code < kHighSurrogates) || (code >= kSurrogatesEnd && code <= 0x10FFFF);
}

int32_t decode_first(std::string_view& text, Encoding encoding) {
  using enum Encoding;
  int64_t code = 0;
  if (encoding == utf8) {
    code = decode_utf8(text);
  } else if (encoding == utf16be || encoding == utf16le) {
    code = decode_utf16(text, encoding == utf16be);
  } else {
    code = take_unit(text, encoding == ascii || encoding == latin1 ? 1 : 4, encoding == utf32be);
  }
  const bool is_valid = encoding == ascii ? code < 0x80 : is_scalar_value(code);
  return is_valid ? static_cast<int32_t>(code) : kMalformed;
}

void encode(int32_t code, Encoding encoding, std::string& text) {
  using enum Encoding;
  if (encoding == utf8) return encode_utf8(code, text);
  if (encoding == utf32be || encoding == utf32le) {
    return put_unit(code, 4, encoding == utf32be, text);
  }
  if (code >= kSecondPlane) {
    put_unit(kHighSurrogates + (code - kSecondPlane) / 0x400, 2, encoding == utf16be, text);
    code = kLowSurrogates + code % 0x400;
  }
  put_unit(code, 2, encoding == utf16be, text);
}

std::string change_case(std::string_view text, bool upper) {
  static const std::locale unicode("C.UTF-8");
  std::wstring letters;
  while (!text.empty()) {
    const int32_t code = decode_first(text, Encoding::utf8);
    letters += static_cast<wchar_t>(code == kMalformed ? 0xFFFD : code);
  }
  const auto has_case = [&](size_t i) {
    return i < letters.size() &&
           (std::isupper(letters[i], unicode) || std::islower(letters[i], unicode));
  };
  std::string result;
  for (size_t i = 0; i < letters.size(); ++i) {
    const wchar_t letter = letters[i];
    if (const std::string_view expansion = expansion_of(letter, upper); !expansion.empty()) {
      result += expansion;
    } else if (!upper && letter == L'Σ' && i > 0 && has_case(i - 1) && !has_case(i + 1)) {
      result += "ς";  // A sigma that ends a word.
    } else {
      encode_utf8(upper ? std::toupper(letter, unicode) : std::tolower(letter, unicode), result);
    }
  }
  return result;
}

}  // namespace rillet::ops
