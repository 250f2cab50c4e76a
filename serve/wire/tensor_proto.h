// Tensors as gRPC carries them.
#pragma once

#include "api.pb.h"
#include "core/tensors.h"

namespace rillet::serve {

namespace pb = tensorflow::serving;

/// It moves each `tensor_content` out of the request.
NamedTensors take_inputs(pb::PredictRequest& request, int64_t max_bytes);

/// Numbers go into the list for their dtype, or with `as_content` into `tensor_content`.
void write_tensor(const Tensor& tensor, bool as_content, pb::TensorProto& proto);
void write_shape(const Shape& shape, pb::TensorShapeProto& proto);

}  // namespace rillet::serve
