#pragma once

#include <memory>
#include <string>

namespace rillet::formats {

/// A regular expression in RE2's syntax, which matches in linear time. Many threads may use it.
class Pattern {
 public:
  /// Throws if it is invalid.
  explicit Pattern(const std::string& expression);

  bool matches_whole(const std::string& text) const;
  /// Rewrites the first match, or all, and returns how many. `rewrite` may refer to groups.
  int replace(std::string& text, const std::string& rewrite, bool is_global) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace rillet::formats
