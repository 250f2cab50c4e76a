#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace rillet::formats {

/// A regular expression in RE2's syntax, which matches in linear time. Many threads may use it.
class Pattern {
 public:
  /// Throws if it is invalid.
  explicit Pattern(const std::string& expression);

  bool matches_whole(std::string_view text) const;
  /// The first match, and the part of it that the first group holds, if there is one.
  std::optional<std::pair<std::string_view, std::string_view>> find(std::string_view text) const;
  /// Rewrites the first match, or all, and returns how many. `rewrite` may refer to groups.
  int replace(std::string& text, const std::string& rewrite, bool is_global) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace rillet::formats
