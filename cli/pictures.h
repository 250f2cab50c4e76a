// Results as image files.
#pragma once

#include <string>

#include "options.h"

namespace rillet::cli {

/// Writes a result that is one image, with or without axes for the batch and the channels.
void save_picture(const std::string& path, const Tensor& result, const PixelRange& range);

}  // namespace rillet::cli
