// Factorisations of matrices.
#include <algorithm>

#include "ops/linalg/linalg.h"
#include "rillet/array.h"
#include "rillet/linalg.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::Value;
using linalg::adjoint;
using linalg::triangular_solve;

/// Decomposes `a` into the op's first outputs, computed in these dtypes.
std::vector<Value> decompose(Lowering& op, Value a,
                             void (*function)(numerics::Operands, numerics::Results),
                             const std::vector<DType>& dtypes) {
  std::vector<Type> types;
  for (int index = 0; index < std::ssize(dtypes); ++index) {
    const Shape& shape = op.output_shape(index);
    types.push_back({dtypes[index], shape.slice(a.rank() - 2, shape.rank())});
  }
  return for_each_matrix(op.node().op.c_str(), function, {a}, types);
}

/// Any basis spans a space in which an empty matrix acts, and the kernels do not see those.
void complete_empty_basis(Value a, Value& basis) {
  if (a.size() > 0 || basis.size() == 0) return;
  basis = ir::broadcast_to(identity_matrix(a.builder(), a.dtype(), basis.dim(-1)), basis.shape());
}

int64_t lesser_dim(const Matrices& a) {
  return is_known(a.rows) && is_known(a.columns) ? std::min(a.rows, a.columns) : kUnknownDim;
}

/// `x t^-H` for a triangular `t`.
Tensor divide_by_adjoint(const Tensor& x, const Tensor& t, bool lower) {
  return adjoint(triangular_solve(t, adjoint(x), {.lower = lower}));
}

// Cholesky.

void lower_cholesky(Lowering& op) {
  const Value a = precise(op.input(0));
  set_rounded_outputs(op, decompose(op, a, numerics::cholesky, {a.dtype()}));
}

void cholesky_gradient(Backprop& op) {
  const Tensor& l = op.output();
  const Tensor middle = lower_half(matmul(l, op.upstream(), {.adjoint_a = true}));
  const Tensor left = triangular_solve(l, middle, {.adjoint = true});
  const Tensor gradient = triangular_solve(l, adjoint(left), {.adjoint = true});
  op.set(0, (gradient + adjoint(gradient)) / 2);
}

// LU.

void lu_shape(Inference& op) {
  const Matrices a = square_matrices_at(op, 0);
  op.set_shape(0, a.each({a.rows, a.rows}));
  op.set_shape(1, a.each({a.rows}));
}

void lower_lu(Lowering& op) {
  const Value a = precise(op.input(0));
  set_rounded_outputs(op, decompose(op, a, numerics::lu, {a.dtype(), DType::int32}));
}

void lu_gradient(Backprop& op) {
  const auto upper = [](const Tensor& x) { return matrix_band_part(x, 0, -1); };
  const auto strictly_lower = [&](const Tensor& x) { return x - upper(x); };
  const Tensor g = op.upstream();
  const Tensor l = strictly_lower(op.output()) + identity_like(op.output());
  const Tensor u = upper(op.output());
  const Tensor middle = strictly_lower(matmul(l, strictly_lower(g), {.adjoint_a = true})) +
                        upper(matmul(upper(g), u, {.adjoint_b = true}));
  const Tensor permuted =
      divide_by_adjoint(triangular_solve(l, middle, {.adjoint = true}), u, false);
  const Tensor permutation = one_hot(op.output(1), dim_of(u, -1), {.dtype = u.dtype()});
  op.set(0, matmul(permutation, permuted, {.adjoint_a = true}));
}

// QR.

void qr_shape(Inference& op) {
  const Matrices a = matrices_at(op, 0);
  const int64_t inner = op.attr("full_matrices").as_bool() ? a.rows : lesser_dim(a);
  op.set_shape(0, a.each({a.rows, inner}));
  op.set_shape(1, a.each({inner, a.columns}));
}

void lower_qr(Lowering& op) {
  const Value a = precise(op.input(0));
  std::vector<Value> factors = decompose(op, a, numerics::qr, {a.dtype(), a.dtype()});
  complete_empty_basis(a, factors[0]);
  set_rounded_outputs(op, factors);
}

/// The further columns of a full orthogonal factor are not determined by the matrix.
void require_thin_factors(const Backprop& op, bool is_thin_anyway) {
  if (is_thin_anyway || !op.attr("full_matrices").as_bool()) return;
  fail(ErrorCode::unimplemented, "the full factors of a {} matrix have no gradient",
       op.input(0).shape());
}

/// A wide matrix is a square one, [q, u], followed by columns that only multiply by q^H.
void qr_gradient(Backprop& op) {
  const Tensor& a = op.input(0);
  const Matrices shape = matrices_of(a.shape());
  require_thin_factors(op, is_known(shape.rows) && lesser_dim(shape) == shape.rows);
  const Tensor& q = op.output(0);
  const Tensor count = dim_of(q, -1);
  const auto head = [&](const Tensor& x) { return gather(x, range(count), {.axis = -1}); };
  const auto tail = [&](const Tensor& x) {
    return gather(x, range(count, dim_of(a, -1)), {.axis = -1});
  };

  const Tensor u = head(op.output(1));
  const Tensor by_tail = tail(op.upstream(1));
  const Tensor by_q = op.upstream(0) + matmul(tail(a), by_tail, {.adjoint_b = true});
  const Tensor half = lower_half(matmul(u, head(op.upstream(1)), {.adjoint_b = true}) -
                                 matmul(by_q, q, {.adjoint_a = true}));
  const Tensor by_head = divide_by_adjoint(by_q + matmul(q, half + adjoint(half)), u, false);
  op.set(0, concat({by_head, matmul(q, by_tail)}, -1));
}

// Singular values and eigenvalues. Without vectors, the ops give empty stand-ins for them.

/// `1 / x`, but bounded near 0, and 0 with no slope at 0.
Tensor safe_reciprocal(const Tensor& x) {
  return where(x == 0, 0, conj(x) / (x * conj(x) + 1e-20));
}

/// Element (i, j) is `1 / (values[j] - values[i])`, or 0 if those are equal.
Tensor inverse_gaps(const Tensor& values) {
  return safe_reciprocal(expand_dims(values, -2) - expand_dims(values, -1));
}

/// The op's outputs with the vectors, which are computed again if it left them out.
std::vector<Tensor> with_vectors(const Backprop& op, const char* flag) {
  if (op.attr(flag).as_bool()) return op.operation().outputs();
  Attrs attrs = op.operation().attrs();
  return operation(op.operation().op(), {op.input(0)}, attrs.set(flag, true)).outputs();
}

bool reaches_vectors(const Backprop& op, const char* flag) {
  return op.attr(flag).as_bool() &&
         (op.raw_upstream(1).connected() || op.raw_upstream(op.num_outputs() - 1).connected());
}

void svd_shape(Inference& op) {
  const Matrices a = matrices_at(op, 0);
  const bool full = op.attr("full_matrices").as_bool();
  const bool vectors = op.attr("compute_uv").as_bool();
  op.set_shape(0, a.each({lesser_dim(a)}));
  op.set_shape(1, vectors ? a.each({a.rows, full ? a.rows : lesser_dim(a)}) : Shape{0});
  op.set_shape(2, vectors ? a.each({a.columns, full ? a.columns : lesser_dim(a)}) : Shape{0});
}

void lower_svd(Lowering& op) {
  const Value a = precise(op.input(0));
  std::vector<DType> dtypes = {DType::float64};
  if (op.attr("compute_uv").as_bool()) dtypes.resize(3, a.dtype());
  std::vector<Value> factors = decompose(op, a, numerics::svd, dtypes);
  for (Value& basis : std::span(factors).subspan(1)) complete_empty_basis(a, basis);
  set_rounded_outputs(op, factors);
}

/// The gradient of a real value that the op gave in a dtype that may be complex.
Tensor by_real_values(const Backprop& op) {
  return matrix_diag(cast(real(op.upstream()), op.output().dtype()));
}

Tensor sandwich(const Tensor& left, const Tensor& middle, const Tensor& right) {
  return matmul(left, matmul(middle, right, {.adjoint_b = true}));
}

void svd_gradient(Backprop& op) {
  if (!reaches_vectors(op, "compute_uv")) {
    const bool is_thin = op.attr("compute_uv").as_bool() && !op.attr("full_matrices").as_bool();
    const Operation thin = is_thin ? op.operation() : operation("Svd", {op.input(0)});
    return op.set(0, sandwich(thin.output(1), by_real_values(op), thin.output(2)));
  }
  const Matrices shape = matrices_of(op.input(0).shape());
  require_thin_factors(op, is_known(shape.rows) && shape.rows == shape.columns);
  const Tensor& u = op.output(1);
  const Tensor& v = op.output(2);
  const Tensor s = expand_dims(op.output(0), -2);
  const Tensor inverse_s = safe_reciprocal(s);
  const Tensor along_u = matmul(u, op.upstream(1), {.adjoint_a = true});
  const Tensor along_v = matmul(v, op.upstream(2), {.adjoint_a = true});

  // Rotations within the spans of u and v, and then what leaves those spans.
  const Tensor gaps = inverse_gaps(square(op.output(0)));
  const Tensor turn_u = along_u - adjoint(along_u);
  const Tensor turn_v = along_v - adjoint(along_v);
  const Tensor phases = matrix_band_part(turn_u, 0, 0) * inverse_s / 2;
  const Tensor middle =
      by_real_values(op) + phases + gaps * (turn_u * s + matrix_transpose(s) * turn_v);
  const Tensor beyond_u = (op.upstream(1) - matmul(u, along_u)) * inverse_s;
  const Tensor beyond_v = (op.upstream(2) - matmul(v, along_v)) * inverse_s;
  op.set(0, matmul(matmul(u, middle) + beyond_u, v, {.adjoint_b = true}) +
                matmul(u, beyond_v, {.adjoint_b = true}));
}

void eigen_shape(Inference& op) {
  const Matrices a = square_matrices_at(op, 0);
  op.set_shape(0, a.each({a.rows}));
  op.set_shape(1, op.attr("compute_v").as_bool() ? a.each({a.rows, a.rows}) : Shape{0});
}

void lower_self_adjoint_eigen(Lowering& op) {
  const Value a = precise(op.input(0));
  std::vector<DType> dtypes = {DType::float64};
  if (op.attr("compute_v").as_bool()) dtypes.push_back(a.dtype());
  set_rounded_outputs(op, decompose(op, a, numerics::self_adjoint_eigen, dtypes));
}

void self_adjoint_eigen_gradient(Backprop& op) {
  const Tensor v = with_vectors(op, "compute_v")[1];
  Tensor middle = by_real_values(op);
  if (reaches_vectors(op, "compute_v"))
    middle += inverse_gaps(op.output()) * matmul(v, op.upstream(1), {.adjoint_a = true});
  const Tensor gradient = sandwich(v, middle, v);
  op.set(0, lower_half(gradient + adjoint(gradient)));  // Only that triangle was read.
}

void lower_eigen(Lowering& op) {
  const std::vector<DType> dtypes(op.attr("compute_v").as_bool() ? 2 : 1, DType::complex128);
  set_rounded_outputs(
      op, decompose(op, ir::convert(op.input(0), DType::complex128), numerics::eigen, dtypes));
}

void eigen_gradient(Backprop& op) {
  const Tensor v = with_vectors(op, "compute_v")[1];
  Tensor middle = matrix_diag(op.upstream());
  if (reaches_vectors(op, "compute_v")) {
    // The vectors keep their length, so the part of the gradient along each of them drops out.
    const Tensor along = matmul(v, op.upstream(1), {.adjoint_a = true});
    const Tensor stretch = expand_dims(cast(real(matrix_diag_part(along)), v.dtype()), -2);
    middle +=
        inverse_gaps(conj(op.output())) * (along - matmul(v, v, {.adjoint_a = true}) * stretch);
  }
  const Tensor gradient =
      linalg::solve(v, matmul(middle, v, {.adjoint_b = true}), {.adjoint = true});
  op.set(0, cast(gradient, op.input(0).dtype()));
}

void register_decompositions_ops(OpRegistry& ops) {
  ops.add(matrix_op(
      "Cholesky", "The Cholesky factor of a positive definite matrix.", "input: T -> output: T", {},
      [](Inference& op) {
        square_matrices_at(op, 0);
        same_shape(op);
      },
      lower_cholesky, cholesky_gradient));
  OpDef lu = matrix_op("Lu", "The LU decomposition with row pivoting.",
                       "input: T -> lu: T, p: output_idx_type", {{"output_idx_type", DType::int32}},
                       lu_shape, lower_lu, lu_gradient);
  lu.signature += ", output_idx_type: index";
  ops.add(std::move(lu));
  ops.add(matrix_op("Qr", "The QR decomposition.", "input: T -> q: T, r: T",
                    {{"full_matrices", false}}, qr_shape, lower_qr, qr_gradient));
  ops.add(matrix_op("Svd", "The singular value decomposition.", "input: T -> s: T, u: T, v: T",
                    {{"compute_uv", true}, {"full_matrices", false}}, svd_shape, lower_svd,
                    svd_gradient));
  ops.add(matrix_op("SelfAdjointEigV2",
                    "The eigenvalues and eigenvectors of a self-adjoint matrix.",
                    "input: T -> e: T, v: T", {{"compute_v", true}}, eigen_shape,
                    lower_self_adjoint_eigen, self_adjoint_eigen_gradient));
  OpDef eig = matrix_op("Eig", "The eigenvalues and eigenvectors of any square matrix.",
                        "input: T -> e: Tout, v: Tout", {{"compute_v", true}}, eigen_shape,
                        lower_eigen, eigen_gradient);
  eig.signature += ", Tout: complex";
  ops.add(std::move(eig));
}

}  // namespace

extern const OpFamily kDecompositionsFamily = {"Linear algebra", register_decompositions_ops};

}  // namespace rillet::ops
