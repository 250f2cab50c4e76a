// TensorFlow's ops inside the files of other formats.
#pragma once

#include <string>
#include <vector>

#include "graph/op_def.h"
#include "rillet/operation.h"

namespace rillet::formats {

/// Such a model has no files of its own, so it may not touch any.
inline std::vector<Tensor> apply_foreign_op(const std::string& op,
                                            const std::vector<Tensor>& inputs, const Attrs& attrs) {
  if (get_op(op).reads_files)
    fail(ErrorCode::permission_denied, "the op {} uses files, which this model may not", op);
  return operation(op, inputs, attrs).outputs();
}

}  // namespace rillet::formats
