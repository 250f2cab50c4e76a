// Turning what files hold into what a model's input takes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "rillet/function.h"
#include "rillet/task.h"

namespace rillet {

/// Gets a line on each choice that is made for the user. It may be empty.
using Notes = std::function<void(const std::string& note)>;

/// `value` widened or narrowed to `dtype`. NumPy's defaults, float64 and int64, also change between
/// integers and floats. Other integers stay integers, since pixels would need scaling too. Throws,
/// naming the input, if a value would be lost rather than rounded.
RILLET_API Tensor convert_input(const Tensor& value, DType dtype, const std::string& name,
                                const Notes& notes = {});

/// The height, width and channels within a shape, which may lack the batch or the channels.
RILLET_API std::optional<Shape> picture_shape(const Shape& shape);

/// Decodes a picture to the channels, size and dtype that an input takes, as a batch of one.
/// Integers get the stored values, and floats the `range`.
RILLET_API Tensor picture_as_input(std::string_view contents, const TensorSpec& input,
                                   const PixelRange& range = {0, 1}, const Notes& notes = {});

}  // namespace rillet
