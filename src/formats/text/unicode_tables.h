// What the Unicode Character Database says, in its version 15.1.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rillet::formats {

enum class NormalForm : uint8_t { nfc, nfd, nfkc, nfkd, nfkc_casefold };

/// Bytes that are no UTF-8 stay as they are.
std::string normalized(std::string_view text, NormalForm form);

// These take any number.

bool is_white_space(int32_t code);
bool is_punctuation(int32_t code);
/// Whether it has a combining class, by which normalising may move it.
bool is_combining(int32_t code);
/// A number that is equal for the characters of one script.
int script_of(int32_t code);

}  // namespace rillet::formats
