#include "formats/pattern.h"

#include <re2/re2.h>

#include "core/check.h"

namespace rillet::formats {

struct Pattern::Impl : RE2 {
  using RE2::RE2;
};

Pattern::Pattern(const std::string& expression)
    : impl_(std::make_shared<const Impl>(expression, RE2::Quiet)) {
  require(impl_->ok(), "the pattern '{}' is invalid: {}", expression, impl_->error());
}

bool Pattern::matches_whole(const std::string& text) const { return RE2::FullMatch(text, *impl_); }

int Pattern::replace(std::string& text, const std::string& rewrite, bool is_global) const {
  return is_global ? RE2::GlobalReplace(&text, *impl_, rewrite)
                   : int{RE2::Replace(&text, *impl_, rewrite)};
}

}  // namespace rillet::formats
