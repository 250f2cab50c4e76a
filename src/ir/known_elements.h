#pragma once

#include <optional>
#include <vector>

#include "ir/builder.h"

namespace rillet::ir {

/// The constants in an integer vector that was stacked from them and other scalars, such as [i, 0].
std::vector<std::optional<int64_t>> known_elements(Value vector);

}  // namespace rillet::ir
