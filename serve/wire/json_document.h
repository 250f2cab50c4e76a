#pragma once

#include <rapidjson/document.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace rillet::serve {

using Json = rapidjson::Value;

inline constexpr int kMaxJsonNesting = 64;

/// Parses a JSON object, in which NaN, Infinity and -Infinity are numbers. The result points into
/// `text`, which is overwritten, and its values may take `max_bytes`.
rapidjson::Document parse_json_object(std::string& text, int64_t max_bytes);

inline std::string_view text_of(const Json& value) {
  return {value.GetString(), value.GetStringLength()};
}

/// Null if there is no such member.
const Json* member_of(const Json& object, const char* key);

/// "a list", "the number 1.5" and so on, for a message.
std::string describe(const Json& value);

}  // namespace rillet::serve
