// Matrices that are stored as their three middle diagonals.
#include <array>
#include <complex>

#include "ops/control/calls.h"
#include "rillet/array.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/reductions.h"

namespace rillet::ops {
namespace {

using Tensors = std::vector<Tensor>;

/// Row i of the result is row i + step of `x`, or zeros beyond its ends.
Tensor neighbours(const Tensor& x, int step) {
  const Tensor rows = dim_of(x, -2);
  const Tensor places = expand_dims(range(rows) + step, 1);
  return where(logical_and(places >= 0, places < rows), roll(x, -step, -2), zeros_like(x));
}

// The ends of the outer diagonals lie outside the matrix, and may hold anything.
Tensors expand_product(const Node& /*node*/, const Tensors& inputs) {
  const Tensor& x = inputs[3];
  return {matrix_transpose(inputs[1]) * x +
          neighbours(neighbours(matrix_transpose(inputs[0]), -1) * x, 1) +
          neighbours(neighbours(matrix_transpose(inputs[2]), 1) * x, -1)};
}

/// Gaussian elimination with row exchanges, in place in `x`. A singular matrix gives NaNs.
template <class T>
void solve_tridiagonal(std::span<const T> diagonals, std::span<T> x, int64_t size, int64_t width) {
  const auto element = [&](int diagonal, int64_t row) {
    return diagonal == 0 && row + 1 == size ? T() : diagonals[diagonal * size + row];
  };
  // Row i holds its entries in columns i to i + 2.
  std::vector<std::array<T, 3>> upper(size);
  upper[0] = {element(1, 0), element(0, 0), T()};
  for (int64_t row = 0; row + 1 < size; ++row) {
    std::array<T, 3> below = {element(2, row + 1), element(1, row + 1), element(0, row + 1)};
    if (std::abs(below[0]) > std::abs(upper[row][0])) {
      std::swap(below, upper[row]);
      std::swap_ranges(&x[row * width], &x[(row + 1) * width], &x[(row + 1) * width]);
    }
    const T factor = below[0] / upper[row][0];
    upper[row + 1] = {below[1] - factor * upper[row][1], below[2] - factor * upper[row][2], T()};
    for (int64_t i = 0; i < width; ++i) x[(row + 1) * width + i] -= factor * x[row * width + i];
  }
  for (int64_t row = size - 1; row >= 0; --row) {
    if (upper[row][0] == T()) return std::fill(x.begin(), x.end(), T(NAN));
    for (int64_t i = row * width; i < (row + 1) * width; ++i) {
      for (int ahead = 1; ahead < 3 && row + ahead < size; ++ahead)
        x[i] -= upper[row][ahead] * x[i + ahead * width];
      x[i] /= upper[row][0];
    }
  }
}

void solve_shape(Inference& op) {
  const Shape& x = op.with_min_rank(1, 2);
  if (x.has_rank()) {
    const Shape expected = x.slice(0, x.rank() - 2).concat({3, x[x.rank() - 2]});
    require(op.shape(0).is_compatible_with(expected), "the diagonals for {} must be {}, got {}",
            op.type(1), expected, op.shape(0));
  }
  op.set_shape(0, x);
}

template <class T>
void solve_all(std::span<const Array> operands, std::span<Array> results) {
  Array& x = results[0];
  copy_elements(operands[1], 0, x, 0, x.size());
  const int64_t size = x.shape()[x.rank() - 2];
  const int64_t width = x.shape()[x.rank() - 1];
  for (int64_t matrix = 0; matrix * size * width < x.size(); ++matrix) {
    solve_tridiagonal(operands[0].data<T>().subspan(matrix * 3 * size),
                      x.mutable_data<T>().subspan(matrix * size * width, size * width), size,
                      width);
  }
}

void lower_tridiagonal_solve(Lowering& op) {
  const bool is_wide = real_dtype(op.dtype(0)) == DType::float64;
  if (is_complex(op.dtype(0)))
    return lower_to_host_call(
        op, is_wide ? solve_all<std::complex<double>> : solve_all<std::complex<float>>);
  lower_to_host_call(op, is_wide ? solve_all<double> : solve_all<float>);
}

void tridiagonal_solve_gradient(Backprop& op) {
  const Tensors columns = split(conjugated(matrix_transpose(op.input(0))), 3, -1);
  const Tensor adjoint =
      concat({neighbours(columns[2], 1), columns[1], neighbours(columns[0], -1)}, -1);
  const Tensor solved = call("TridiagonalSolve", {matrix_transpose(adjoint), op.upstream()});
  const Tensor x = conjugated(op.output());
  op.set(0, -stack({sum(solved * neighbours(x, 1), -1), sum(solved * x, -1),
                    sum(solved * neighbours(x, -1), -1)},
                   -2));
  op.set(1, solved);
}

void register_tridiagonal_ops(OpRegistry& ops) {
  const std::string result = " -> output: T where T: float32|float64|complex";
  ops.add(expanded_op({.name = "TridiagonalMatMul",
                       .doc = "The product with a matrix of three diagonals.",
                       .signature = "superdiag: T, maindiag: T, subdiag: T, rhs: T" + result,
                       .shape = [](Inference& op) { op.set_shape(0, op.with_min_rank(3, 2)); }},
                      expand_product));
  ops.add({.name = "TridiagonalSolve",
           .doc = "Solves with a matrix of three diagonals.",
           .signature = "diagonals: T, rhs: T" + result,
           .shape = solve_shape,
           .lower = lower_tridiagonal_solve,
           .gradient = tridiagonal_solve_gradient});
}

}  // namespace

extern const OpFamily kTridiagonalFamily = {"Linear algebra", register_tridiagonal_ops};

}  // namespace rillet::ops
