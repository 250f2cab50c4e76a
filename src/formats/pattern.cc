#include "formats/pattern.h"

#include <re2/re2.h>

#include <array>

#include "core/check.h"

namespace rillet::formats {

struct Pattern::Impl : RE2 {
  using RE2::RE2;
};

Pattern::Pattern(const std::string& expression)
    : impl_(std::make_shared<const Impl>(expression, RE2::Quiet)) {
  require(impl_->ok(), "the pattern '{}' is invalid: {}", expression, impl_->error());
}

bool Pattern::matches_whole(std::string_view text) const {
  return RE2::FullMatch(re2::StringPiece(text.data(), text.size()), *impl_);
}

std::optional<std::pair<std::string_view, std::string_view>> Pattern::find(
    std::string_view text) const {
  std::array<re2::StringPiece, 2> parts;
  if (!impl_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, parts.data(),
                    parts.size()))
    return std::nullopt;
  const re2::StringPiece group = parts[1].data() != nullptr ? parts[1] : parts[0];
  return {{{parts[0].data(), parts[0].size()}, {group.data(), group.size()}}};
}

int Pattern::replace(std::string& text, const std::string& rewrite, bool is_global) const {
  return is_global ? RE2::GlobalReplace(&text, *impl_, rewrite)
                   : int{RE2::Replace(&text, *impl_, rewrite)};
}

}  // namespace rillet::formats
