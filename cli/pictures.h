// Between image files and a model's inputs and results.
#pragma once

#include <string>
#include <string_view>

#include "options.h"

namespace rillet::cli {

/// Decodes an image to the channels, size and dtype that an input takes.
Tensor picture_for(const TensorSpec& spec, std::string_view contents, const PixelRange& range);

/// Writes a result that is one image, with or without axes for the batch and the channels.
void save_picture(const std::string& path, const Tensor& result, const PixelRange& range);

}  // namespace rillet::cli
