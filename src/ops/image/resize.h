#pragma once

#include "ops/support/common.h"

namespace rillet::ops {

/// The shape of the images in input 0 at the height and width in input 1.
Shape resized_images_shape(Inference& op);

}  // namespace rillet::ops
