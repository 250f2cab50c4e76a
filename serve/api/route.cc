#include "api/route.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <charconv>

namespace rillet::serve {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    auto byte = static_cast<uint8_t>(text[at]);
    if (byte == '%') {
      const std::string_view digits = text.substr(at + 1, 2);
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
      require(end == digits.data() + 2, "'%{}' in the URL is not an escape", digits);
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

/// Removes `prefix`, in any case, if `path` starts with it.
bool consume(std::string_view& path, std::string_view prefix) {
  const bool matches =
      std::ranges::equal(path.substr(0, prefix.size()), prefix, {}, absl::ascii_tolower);
  if (matches) path.remove_prefix(prefix.size());
  return matches;
}

std::string consume_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find_first_of("/:"));
  path.remove_prefix(segment.size());
  return percent_decoded(segment);
}

}  // namespace

std::optional<ModelRoute> model_route(std::string_view path) {
  if (!consume(path, "/v1/models/")) return {};
  ModelRoute route;
  route.spec.set_name(consume_segment(path));
  if (consume(path, "/versions/")) {
    const std::string text = consume_segment(path);
    int64_t version = 0;
    require(absl::SimpleAtoi(text, &version), "the version must be a number, not '{}'", text);
    route.spec.mutable_version()->set_value(version);
  } else if (consume(path, "/labels/")) {
    route.spec.set_version_label(consume_segment(path));
  }
  route.action = absl::AsciiStrToLower(std::string(path));
  return route;
}

Query parse_query(std::string_view text) {
  Query query;
  const std::vector<std::string> pairs = absl::StrSplit(std::string(text), '&', absl::SkipEmpty());
  for (const std::string& pair : pairs) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(pair, absl::MaxSplits('=', 1));
    query[percent_decoded(parts.first)] = percent_decoded(parts.second);
  }
  return query;
}

}  // namespace rillet::serve
