// Linear algebra on the matrices in the last two axes. Leading axes are a batch.
//
// Everything is computed in double precision and then rounded to the operand's dtype.
#pragma once

#include "rillet/operation.h"

namespace rillet::linalg {

/// The conjugate transpose.
RILLET_API Tensor adjoint(const Operand& a);
/// The sum of the diagonal.
RILLET_API Tensor trace(const Operand& a);

RILLET_API Tensor det(const Operand& a);

struct LogDeterminant {
  /// Of magnitude 1, or 0 for a singular matrix.
  Tensor sign;
  /// The logarithm of the magnitude, which is real.
  Tensor log_abs;
};
/// The determinant in a form that does not overflow.
RILLET_API LogDeterminant slogdet(const Operand& a);

// Equations. A singular matrix is an error for `inv` and `solve`.

RILLET_API Tensor inv(const Operand& a);

struct SolveOptions {
  /// Solves with the conjugate transpose of the matrix.
  bool adjoint = false;
};
/// The matrix x with `a x = b`. The batches must be equal.
RILLET_API Tensor solve(const Operand& a, const Operand& b, const SolveOptions& options = {});

struct TriangularSolveOptions {
  /// Which triangle of the matrix is read.
  bool lower = true;
  bool adjoint = false;
};
/// The same for a triangular `a`. The batches are broadcast against each other.
RILLET_API Tensor triangular_solve(const Operand& a, const Operand& b,
                                   const TriangularSolveOptions& options = {});
/// The same for the `a` whose Cholesky factor is `l`.
RILLET_API Tensor cholesky_solve(const Operand& l, const Operand& b);

struct LstsqOptions {
  /// Adds this multiple of the squared norm of x to what is minimised. Only if `fast`.
  double l2_regularizer = 0;
  /// Solves the normal equations, which needs full rank or a regulariser. Otherwise it uses the
  /// singular values, which works at any rank.
  bool fast = true;
};
/// The x that minimises the norm of `a x - b`, and among those the shortest.
RILLET_API Tensor lstsq(const Operand& a, const Operand& b, const LstsqOptions& options = {});

// Decompositions.

/// The lower triangular l with `a = l adjoint(l)`. Only the lower triangle of `a` is read, though
/// the gradient is symmetric. The result is NaN unless `a` is positive definite.
RILLET_API Tensor cholesky(const Operand& a);

struct Lu {
  /// u, and below its diagonal l, whose own diagonal is all ones.
  Tensor factors;
  /// Row i of `l u` is row `permutation[i]` of the matrix.
  Tensor permutation;
};
/// A singular matrix is an error.
RILLET_API Lu lu(const Operand& a);

struct FactorOptions {
  /// Makes the orthogonal factors square. Their further columns have no gradient.
  bool full_matrices = false;
};

/// `a = q r`, where q has orthonormal columns and r is upper triangular.
struct Qr {
  Tensor q;
  Tensor r;
};
RILLET_API Qr qr(const Operand& a, const FactorOptions& options = {});

/// `a = u diag(s) adjoint(v)`, where s is real and descending.
struct Svd {
  Tensor u;
  Tensor s;
  Tensor v;
};
RILLET_API Svd svd(const Operand& a, const FactorOptions& options = {});
/// Only s.
RILLET_API Tensor svdvals(const Operand& a);

/// `a vectors = vectors diag(values)`, where each column of `vectors` has length 1.
struct Eigensystem {
  Tensor values;
  Tensor vectors;
};
/// For a self-adjoint matrix, of which the lower triangle is read. The values are real, ascending.
RILLET_API Eigensystem eigh(const Operand& a);
RILLET_API Tensor eigvalsh(const Operand& a);
/// For any square matrix. The results are complex, in order of the values' magnitudes.
RILLET_API Eigensystem eig(const Operand& a);
RILLET_API Tensor eigvals(const Operand& a);

}  // namespace rillet::linalg
