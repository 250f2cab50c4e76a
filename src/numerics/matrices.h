// Decompositions of one matrix, of dtype float64 or complex128. Each function fills results that
// are already allocated, and is not called for an empty first operand.
#pragma once

#include <span>

#include "core/array.h"

namespace rillet::numerics {

using Operands = std::span<const Array>;
using Results = std::span<Array>;

/// a -> l, from the lower triangle. It is NaN unless `a` is positive definite.
void cholesky(Operands operands, Results results);
/// a -> l and u in one matrix, and the int32 rows of `a` that their product holds.
/// Throws if `a` is singular.
void lu(Operands operands, Results results);
/// a, b -> x with a x = b. Throws if `a` is singular.
void solve(Operands operands, Results results);
/// The same for the lower or the upper triangle of `a`. Nothing is refused.
void solve_lower(Operands operands, Results results);
void solve_upper(Operands operands, Results results);
/// a -> the determinant's sign, and the logarithm of its magnitude.
void log_determinant(Operands operands, Results results);

/// a -> q, r. The shapes of the results say whether they are full.
void qr(Operands operands, Results results);
/// a -> the float64 singular values in descending order, and then perhaps u and v, thin or full.
void svd(Operands operands, Results results);
/// a -> the float64 eigenvalues in ascending order, and then perhaps the vectors. It reads the
/// lower triangle.
void self_adjoint_eigen(Operands operands, Results results);
/// complex128 a -> the eigenvalues in order of magnitude, and then perhaps the vectors.
void eigen(Operands operands, Results results);

}  // namespace rillet::numerics
