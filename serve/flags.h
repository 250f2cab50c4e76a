#pragma once

#include <variant>

#include "core/options.h"

namespace rillet::serve {

/// The options, or else the exit status after printing help or what is wrong with the command line.
std::variant<Options, int> parse_flags(int argc, char** argv);

}  // namespace rillet::serve
