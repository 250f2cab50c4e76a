#pragma once

#include <functional>
#include <string>

namespace rillet::cuda {

/// What `compile` gives, or gave some process for the same request. When the cache outgrows its
/// bound, the entries that were used longest ago are deleted.
std::string cached_on_disk(const std::string& request, const std::function<std::string()>& compile);

}  // namespace rillet::cuda
