#pragma once

#include <string>
#include <string_view>

#include "rillet/export.h"

namespace rillet {

/// Writes a file as all of Rillet's saves do: a failure or a kill leaves what was there, a link
/// stays a link, and the file keeps its mode and its owner.
RILLET_API void write_file(const std::string& path, std::string_view contents);

}  // namespace rillet
