/// Tensors that hold one value throughout. A fill that feeds another op is never stored.
#pragma once

#include <optional>

#include "rillet/operation.h"

namespace rillet {

struct FillOptions {
  /// The result's dtype, to which the value is converted.
  std::optional<DType> dtype = {};
  /// If the template's shape is fully known, the result does not depend on the template, so a
  /// placeholder need not be fed. Otherwise the shape is read when the graph runs.
  bool optimize = true;
};

/// A tensor of the given shape, full of `value`: a literal, or a scalar tensor, whose gradient is
/// then the sum. The dtype is the value's, so 0.5 gives float32, 5 int32 and "pad" string.
RILLET_API Tensor alphas(const Operand& shape, const Operand& value);
RILLET_API Tensor alphas(const Operand& shape, const Operand& value, DType dtype);
/// The same with the shape of `like`, whose dtype plays no part.
RILLET_API Tensor alphas_like(const Operand& like, const Operand& value,
                              const FillOptions& options = {});

/// Zero is also `false` and the empty string.
RILLET_API Tensor zeros(const Operand& shape, DType dtype = DType::float32);
RILLET_API Tensor ones(const Operand& shape, DType dtype = DType::float32);
/// These have the dtype of `like`, unless the options name another.
RILLET_API Tensor zeros_like(const Operand& like, const FillOptions& options = {});
RILLET_API Tensor ones_like(const Operand& like, const FillOptions& options = {});

}  // namespace rillet
