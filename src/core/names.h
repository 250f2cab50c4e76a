// Looking things up by a name that a user gave.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/check.h"

namespace rillet {

/// How many of the valid names an error lists.
inline constexpr size_t kNamesInMessage = 50;

template <class Map>
std::vector<std::string> keys_of(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

/// Throws `not_found`, listing the valid names. `what` is a noun such as "signature".
[[noreturn]] inline void fail_unknown(std::string_view what, std::string_view name,
                                      const std::vector<std::string>& valid) {
  fail(ErrorCode::not_found, "there is no {} '{}'; {}{}", what, name,
       valid.empty() ? "there are none" : "the valid names are: ", join(valid, kNamesInMessage));
}

/// The value under `name`, or that error.
template <class Map>
auto& find_named(Map& map, std::string_view name, std::string_view what) {
  const auto found = map.find(name);
  if (found == map.end()) fail_unknown(what, name, keys_of(map));
  return found->second;
}

}  // namespace rillet
