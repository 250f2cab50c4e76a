// Adapting a user's operands to what ops take. A value is adapted at once, so that a graph gets a
// constant rather than more nodes.
#pragma once

#include <optional>

#include "core/check.h"
#include "rillet/operation.h"

namespace rillet {

/// `x` as `dtype`: a literal takes it, and a tensor of another dtype is cast.
Tensor converted(const Operand& x, DType dtype);
/// The elements of `x` as a vector.
Tensor as_vector(const Tensor& x);
/// The elements of an integer tensor, if all are known without a run.
std::optional<Ints> known_ints(const Tensor& x);

}  // namespace rillet
