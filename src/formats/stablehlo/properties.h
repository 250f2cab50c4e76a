#pragma once

#include <string_view>

namespace rillet::stablehlo {

/// The names of a VHLO op's properties, such as those of "sort_v1", separated by spaces. The
/// bytecode has only their values, in this order. Empty if Rillet reads none of them.
std::string_view property_names(std::string_view op);

}  // namespace rillet::stablehlo
