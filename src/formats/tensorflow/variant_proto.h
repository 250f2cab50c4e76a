// Constants that hold lists and optionals, as TensorFlow's constant folding leaves them.
#pragma once

#include "formats/tensorflow/tensor_proto.h"

namespace rillet::formats {

/// Both throw `unimplemented` for a variant of any other kind.
Array read_variants(const proto::Tensor& tensor, int depth = 0);
void write_variants(const Array& array, proto::Tensor& result);

}  // namespace rillet::formats
