#include "rillet/linalg.h"

#include "core/array.h"
#include "rillet/array.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::linalg {
namespace {

Operation general_eigen(const Operand& a, bool vectors) {
  const bool wide = real_dtype(a.dtype()) == DType::float64;
  return operation("Eig", {a},
                   {{"compute_v", vectors}, {"Tout", wide ? DType::complex128 : DType::complex64}});
}

}  // namespace

Tensor adjoint(const Operand& a) { return conj(matrix_transpose(a)); }
Tensor trace(const Operand& a) { return sum(matrix_diag_part(a), -1); }
Tensor det(const Operand& a) { return call("MatrixDeterminant", {a}); }

LogDeterminant slogdet(const Operand& a) {
  const Operation parts = operation("LogMatrixDeterminant", {a});
  return {.sign = parts.output(0), .log_abs = real(parts.output(1))};
}

Tensor inv(const Operand& a) { return call("MatrixInverse", {a}); }

Tensor solve(const Operand& a, const Operand& b, const SolveOptions& options) {
  return call("MatrixSolve", {a, b}, {{"adjoint", options.adjoint}});
}

Tensor triangular_solve(const Operand& a, const Operand& b, const TriangularSolveOptions& options) {
  return call("MatrixTriangularSolve", {a, b},
              {{"lower", options.lower}, {"adjoint", options.adjoint}});
}

Tensor cholesky_solve(const Operand& l, const Operand& b) {
  return triangular_solve(l, triangular_solve(l, b), {.adjoint = true});
}

Tensor lstsq(const Operand& a, const Operand& b, const LstsqOptions& options) {
  return call("MatrixSolveLs", {a, b, Tensor::scalar(options.l2_regularizer)},
              {{"fast", options.fast}});
}

Tensor cholesky(const Operand& a) { return call("Cholesky", {a}); }

Lu lu(const Operand& a) {
  const Operation parts = operation("Lu", {a});
  return {.factors = parts.output(0), .permutation = parts.output(1)};
}

Qr qr(const Operand& a, const FactorOptions& options) {
  const Operation parts = operation("Qr", {a}, {{"full_matrices", options.full_matrices}});
  return {.q = parts.output(0), .r = parts.output(1)};
}

Svd svd(const Operand& a, const FactorOptions& options) {
  const Operation parts = operation("Svd", {a}, {{"full_matrices", options.full_matrices}});
  return {.u = parts.output(1), .s = real(parts.output(0)), .v = parts.output(2)};
}

Tensor svdvals(const Operand& a) { return real(call("Svd", {a}, {{"compute_uv", false}})); }

Eigensystem eigh(const Operand& a) {
  const Operation parts = operation("SelfAdjointEigV2", {a});
  return {.values = real(parts.output(0)), .vectors = parts.output(1)};
}

Tensor eigvalsh(const Operand& a) {
  return real(call("SelfAdjointEigV2", {a}, {{"compute_v", false}}));
}

Eigensystem eig(const Operand& a) {
  const Operation parts = general_eigen(a, true);
  return {.values = parts.output(0), .vectors = parts.output(1)};
}

Tensor eigvals(const Operand& a) { return general_eigen(a, false).output(0); }

}  // namespace rillet::linalg
