// The conventions of classifying and regressing: serialised Examples in, and fixed keys out.
#pragma once

#include "wire/tensor_proto.h"

namespace rillet::serve {

/// The one input of such a signature: each example, with the features of the context.
NamedTensors example_inputs(const pb::Input& input, int64_t max_bytes);
int64_t example_count(const NamedTensors& inputs);

pb::ClassificationResult classification_of(const NamedTensors& outputs, int64_t examples);
pb::RegressionResult regression_of(const NamedTensors& outputs, int64_t examples);

}  // namespace rillet::serve
