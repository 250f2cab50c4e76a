// Linear equations, inverses and determinants.
#include <algorithm>
#include <limits>

#include "ops/linalg/linalg.h"
#include "rillet/array.h"
#include "rillet/linalg.h"
#include "rillet/math.h"

namespace rillet::ops {
namespace {

using ir::ScalarOp;
using ir::Value;

/// Calls one of the solvers, for a solution that is shaped like each matrix of `b`.
Value solve_by(void (*solver)(numerics::Operands, numerics::Results), Value a, Value b) {
  return for_each_matrix("solve", solver, {a, b}, {{b.dtype(), {b.dim(-2), b.dim(-1)}}})[0];
}

/// The first input as the op's `adjoint` attribute wants it.
Value oriented_matrix(Lowering& op) {
  const Value a = precise(op.input(0));
  return op.attr("adjoint").as_bool() ? adjoint_of(a) : a;
}

void set_solution_shape(Inference& op, const Matrices& a, bool broadcasts) {
  const Matrices b = matrices_at(op, 1);
  require(compatible(a.rows, b.rows), "matrix and rhs must have equally many rows, got {} and {}",
          op.type(0), op.type(1));
  const Shape batch = broadcasts ? broadcast_shapes(a.batch, b.batch)
                                 : merge_shapes(a.batch, b.batch, "batch dimensions");
  op.set_shape(0, batch.concat({a.columns, b.columns}));
}

// Square systems.

void lower_inverse(Lowering& op) {
  const Value a = oriented_matrix(op);
  set_rounded_outputs(
      op, {solve_by(numerics::solve, a, identity_matrix(op.builder(), a.dtype(), a.dim(-1)))});
}

void inverse_gradient(Backprop& op) {
  const Tensor& inverse = op.output();
  const Tensor gradient =
      -matmul(inverse, matmul(op.upstream(), inverse, {.adjoint_b = true}), {.adjoint_a = true});
  op.set(0, op.attr("adjoint").as_bool() ? linalg::adjoint(gradient) : gradient);
}

void lower_solve(Lowering& op) {
  set_rounded_outputs(op, {solve_by(numerics::solve, oriented_matrix(op), precise(op.input(1)))});
}

void lower_triangular_solve(Lowering& op) {
  const bool is_lower = op.attr("lower").as_bool() != op.attr("adjoint").as_bool();
  set_rounded_outputs(op, {solve_by(is_lower ? numerics::solve_lower : numerics::solve_upper,
                                    oriented_matrix(op), precise(op.input(1)))});
}

/// The matrix's gradient, from that of the right-hand side.
Tensor system_gradient(const Backprop& op, const Tensor& by_rhs) {
  return op.attr("adjoint").as_bool() ? -matmul(op.output(), by_rhs, {.adjoint_b = true})
                                      : -matmul(by_rhs, op.output(), {.adjoint_b = true});
}

void solve_gradient(Backprop& op) {
  const Tensor by_rhs =
      linalg::solve(op.input(0), op.upstream(), {.adjoint = !op.attr("adjoint").as_bool()});
  if (op.needs(0)) op.set(0, system_gradient(op, by_rhs));
  op.set(1, by_rhs);
}

void triangular_solve_gradient(Backprop& op) {
  const bool lower = op.attr("lower").as_bool();
  const Tensor by_rhs = linalg::triangular_solve(
      op.input(0), op.upstream(), {.lower = lower, .adjoint = !op.attr("adjoint").as_bool()});
  if (op.needs(0)) {
    const Tensor triangle =
        matrix_band_part(system_gradient(op, by_rhs), lower ? -1 : 0, lower ? 0 : -1);
    op.set(0, unbroadcast(triangle, op.input(0)));
  }
  if (op.needs(1)) op.set(1, unbroadcast(by_rhs, op.input(1)));
}

// Least squares.

void refuse_failed_factor(std::span<const Array> failures) {
  const std::span<const bool> failed = failures[0].data<bool>();
  require(std::find(failed.begin(), failed.end(), true) == failed.end(),
          "the matrix lacks full rank: use a regulariser, or turn off 'fast'");
}

/// Of `(a^H a + l2)^-1 a^H b` and `a^H (a a^H + l2)^-1 b`, the one with the smaller system.
Value solve_normal_equations(Value a, Value b, Value l2) {
  const bool is_tall = a.dim(-2) >= a.dim(-1);
  const Value adjoint = adjoint_of(a);
  Value gram = is_tall ? ir::dot(adjoint, a) : ir::dot(a, adjoint);
  const int64_t size = gram.dim(-1);
  gram = gram + ir::convert(l2, a.dtype()) * identity_matrix(a.builder(), a.dtype(), size);
  const Value factor =
      for_each_matrix("cholesky", numerics::cholesky, {gram}, {{a.dtype(), {size, size}}})[0];
  a.builder().check({ir::not_equal(factor, factor) & ir::equal(gram, gram)}, refuse_failed_factor);
  const Value halfway = solve_by(numerics::solve_lower, factor, is_tall ? ir::dot(adjoint, b) : b);
  const Value solution = solve_by(numerics::solve_upper, adjoint_of(factor), halfway);
  return is_tall ? solution : ir::dot(adjoint, solution);
}

/// Singular values that are rounding errors in the dtype `given` count as zero.
Value apply_pseudoinverse(Value a, Value b, DType given) {
  const Matrices shape = matrices_of(a.shape());
  const int64_t k = std::min(shape.rows, shape.columns);
  const std::vector<Value> parts = for_each_matrix(
      "svd", numerics::svd, {a},
      {{DType::float64, {k}}, {a.dtype(), {shape.rows, k}}, {a.dtype(), {shape.columns, k}}});
  const double epsilon = real_dtype(given) == DType::float64
                             ? std::numeric_limits<double>::epsilon()
                             : std::numeric_limits<float>::epsilon();
  const Value s = ir::reshape(parts[0], shape.each({k, 1}));
  const Value noise =
      ir::reduce(ScalarOp::maximum, s, {-2}, true) * (epsilon * static_cast<double>(k));
  const Value weights = ir::convert(ir::select(s > noise, 1 / s, 0), a.dtype());
  return ir::dot(parts[2], weights * ir::dot(adjoint_of(parts[1]), b));
}

void lower_least_squares(Lowering& op) {
  const Value a = precise(op.input(0));
  const Value b = precise(op.input(1));
  set_rounded_outputs(op, {op.attr("fast").as_bool() ? solve_normal_equations(a, b, op.input(2))
                                                     : apply_pseudoinverse(a, b, op.dtype(0))});
}

/// The matrix's gradient has a term that solves with `a^H a` if it is tall, and with `a a^H` if it
/// is wide. If the shape is not known both are built, and the unused one is kept from being
/// singular.
void least_squares_gradient(Backprop& op) {
  const Tensor& a = op.input(0);
  const Tensor& b = op.input(1);
  const Tensor& x = op.output();
  const Tensor g = op.upstream();
  const Tensor by_b =
      call("MatrixSolveLs", {linalg::adjoint(a), g, op.input(2)}, op.attrs({"fast"}));
  op.set(1, by_b);
  if (!op.needs(0)) return;

  const Tensor l2 = cast(op.input(2), a.dtype()) * (op.attr("fast").as_bool() ? 1 : 0);
  const Tensor is_tall = dim_of(a, -2) >= dim_of(a, -1);
  const auto solve_gram = [&](const Tensor& gram, const Tensor& is_used, const Tensor& rhs) {
    return linalg::solve(where(is_used, gram, 0) + where(is_used, l2, 1) * identity_like(gram),
                         rhs);
  };
  const auto tall_term = [&] {
    const Tensor z = solve_gram(matmul(a, a, {.adjoint_a = true}), is_tall, g);
    return matmul(b - matmul(a, x), z, {.adjoint_b = true});
  };
  const auto wide_term = [&] {
    const Tensor w = solve_gram(matmul(a, a, {.adjoint_b = true}), !is_tall, b);
    return matmul(w, g - matmul(a, by_b, {.adjoint_a = true}), {.adjoint_b = true});
  };
  const Matrices shape = matrices_of(a.shape());
  Tensor term;
  if (is_known(shape.rows) && is_known(shape.columns)) {
    term = shape.rows >= shape.columns ? tall_term() : wide_term();
  } else {
    term = where(is_tall, tall_term(), wide_term());
  }
  op.set(0, term - matmul(by_b, x, {.adjoint_b = true}));
}

// Determinants.

void determinant_shape(Inference& op) {
  for (int output = 0; output < op.num_outputs(); ++output)
    op.set_shape(output, square_matrices_at(op, 0).batch);
}

std::vector<Value> sign_and_logarithm(Lowering& op) {
  const Value a = precise(op.input(0));
  if (a.size() == 0) {
    return {op.builder().fill(a.dtype(), op.output_shape(), 1),
            op.builder().fill(a.dtype(), op.output_shape(), 0)};
  }
  return for_each_matrix("log_determinant", numerics::log_determinant, {a},
                         {{a.dtype(), {}}, {a.dtype(), {}}});
}

void lower_determinant(Lowering& op) {
  const std::vector<Value> parts = sign_and_logarithm(op);
  set_rounded_outputs(op, {parts[0] * ir::exp(parts[1])});
}

/// The derivative of the logarithm of the determinant, times one number for each matrix.
Tensor scaled_inverse_adjoint(const Tensor& a, const Tensor& scale) {
  return expand_dims(expand_dims(scale, -1), -1) * call("MatrixInverse", {a}, {{"adjoint", true}});
}

void determinant_gradient(Backprop& op) {
  op.set(0, scaled_inverse_adjoint(op.input(0), op.upstream() * conj(op.output())));
}

void log_determinant_gradient(Backprop& op) {
  Tensor scale = op.upstream(1);
  if (is_complex(scale.dtype()))
    scale = complex(real(scale), imag(op.upstream(0) * conj(op.output(0))));
  op.set(0, scaled_inverse_adjoint(op.input(0), scale));
}

void register_solves_ops(OpRegistry& ops) {
  constexpr std::string_view kSystem = "matrix: T, rhs: T -> output: T";
  ops.add(matrix_op(
      "MatrixInverse", "The inverse of a matrix or of its adjoint.", "input: T -> output: T",
      {{"adjoint", false}},
      [](Inference& op) {
        square_matrices_at(op, 0);
        same_shape(op);
      },
      lower_inverse, inverse_gradient));
  ops.add(matrix_op(
      "MatrixSolve", "Solves linear equations.", kSystem, {{"adjoint", false}},
      [](Inference& op) { set_solution_shape(op, square_matrices_at(op, 0), false); }, lower_solve,
      solve_gradient));
  ops.add(matrix_op(
      "MatrixTriangularSolve", "Solves triangular linear equations.", kSystem,
      {{"lower", true}, {"adjoint", false}},
      [](Inference& op) { set_solution_shape(op, square_matrices_at(op, 0), true); },
      lower_triangular_solve, triangular_solve_gradient));
  ops.add(matrix_op(
      "MatrixSolveLs", "Solves least-squares problems.",
      "matrix: T, rhs: T, l2_regularizer: float64 -> output: T", {{"fast", true}},
      [](Inference& op) {
        op.with_rank(2, 0);
        set_solution_shape(op, matrices_at(op, 0), false);
      },
      lower_least_squares, least_squares_gradient));
  ops.add(matrix_op("MatrixDeterminant", "The determinant.", "input: T -> output: T", {},
                    determinant_shape, lower_determinant, determinant_gradient));
  ops.add(matrix_op(
      "LogMatrixDeterminant", "The determinant's sign, and the logarithm of its magnitude.",
      "input: T -> sign: T, log_abs_determinant: T", {}, determinant_shape,
      [](Lowering& op) { set_rounded_outputs(op, sign_and_logarithm(op)); },
      log_determinant_gradient));
}

}  // namespace

extern const OpFamily kSolvesFamily = {"Linear algebra", register_solves_ops};

}  // namespace rillet::ops
